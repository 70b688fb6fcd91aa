"""Recurrent nets: stack.py runs the layers, and steps.py the time steps of one."""
