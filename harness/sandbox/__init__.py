"""Harness code runs in a child process that holds no files, network, keys, gold answers or model."""
