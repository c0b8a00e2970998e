"""The debiasing methods. Code outside this package reaches a concrete one only through `lookup` and `registry`."""
