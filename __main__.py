from gpuyard.stacks.program import main

main()
