"""Runs once outside the sandbox, and prints what this interpreter needs inside it."""

import json
import os
import site
import sys
import sysconfig

if sys.hexversion < 0x030A0000:
    sys.exit("Python 3.10 or later is needed, and this is " + sys.version.split()[0])

library = os.path.realpath(sysconfig.get_path("stdlib"))
packages = [path for path in site.getsitepackages() if os.path.isdir(path)]
found = {
    "program": os.path.realpath(sys.executable),
    "libraries": os.path.dirname(library),
    "packages": [os.path.realpath(path) for path in packages],
}
print("\n" + json.dumps(found))
