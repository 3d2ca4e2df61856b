from gpuyard.policy.server import serve

serve()
