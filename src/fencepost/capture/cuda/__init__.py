"""Runs a CUDA C++ program against a stand-in for the runtime library.

The program is a process of its own. Our library (`forwarder.c`) passes each runtime call to this
process, where `calls/` carries it out.
"""
