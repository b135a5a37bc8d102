"""Masked language modelling, to pretrain an encoder for GLUE."""
