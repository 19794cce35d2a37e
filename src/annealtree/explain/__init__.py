"""Fitted trees as text, rules, Graphviz DOT and figures."""
