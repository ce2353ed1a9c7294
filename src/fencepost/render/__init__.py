"""Turns a summary into text, JSON, SARIF or GitHub annotations."""
