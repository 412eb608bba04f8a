"""Opens the user's real program, which is a scene test or a PyPTO build folder, as a Program.

The user's code never runs in our process. The *worker* imports the test under the user's Python. The *tracer* runs the
compiled orchestration, and the *runner* calls the compiled kernels. The last two are built from the C++ in `shims`.
"""
