"""Runs one module of tests for CTest, which takes exit code 77 to mean skipped."""

import os
import sys
import unittest

result = unittest.main(module=sys.argv[1], argv=sys.argv[:1], verbosity=2, exit=False).result
if not result.wasSuccessful() or not (result.testsRun or result.skipped):
    sys.exit(1)
if result.skipped:
    sys.exit("CI may not skip these tests" if os.environ.get("CI") == "true" else 77)
