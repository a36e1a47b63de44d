"""The code for each runtime, in a package that is imported only when it is needed.

`opscope._descriptors` describes the backends, and `modules` lists what each package must have.
"""
