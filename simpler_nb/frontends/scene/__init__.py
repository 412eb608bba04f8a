"""The user's real program: a scene test or a PyPTO build folder, compiled, traced into a Program, and run.

Three kinds of child process keep its code out of ours. The `worker` imports the test under the user's Python, the
tracer runs the orchestration, and the runner calls the kernels. The last two are built from `shims`.
"""
