"""NVIDIA PTX: its parser, its instruction families and its rules."""
