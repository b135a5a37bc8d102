"""Verdicts, tables, figures and the audit, in every format, made from run records alone."""
