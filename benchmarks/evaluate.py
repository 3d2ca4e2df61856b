"""Run in a fresh process: `imports MODULE...`, or `capture FILE`. Prints what it took, as JSON."""

import json
import resource
import sys
import time
from importlib import import_module
from pathlib import Path

start = time.perf_counter()
count = 0
if sys.argv[1] == "imports":
    for module in sys.argv[2:]:
        vars(import_module(module))
else:
    from gpuyard.infra import stack_file
    from gpuyard.policy.capture import capture
    from gpuyard.stacks.program import main

    count = len(capture(main, "dev", stack_file.read(Path(sys.argv[2]))))
seconds = time.perf_counter() - start

# The SDKs load each part on first use; until then it is a module of another class.
loaded = [
    n for n, m in list(sys.modules.items()) if n.startswith("pulumi") and type(m) is type(sys)
]
megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(json.dumps({"seconds": seconds, "megabytes": megabytes, "resources": count, "sdk": loaded}))
