"""The code for each runtime, in a package that is imported only when it is needed.

`opscope._descriptors` describes the backends. modules.py lists the modules that each backend's
package must have. To follow the creation of a Session, start at opening.py.
"""
