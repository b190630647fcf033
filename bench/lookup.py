"""The router's lookup beside a binary search of a sorted vector. Options go to Google Benchmark."""

import subprocess
import sys

from harness import BALLAST

if __name__ == "__main__":
    build = BALLAST.parent
    subprocess.run(["cmake", build], check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["cmake", "--build", build, "--target", "lookup_bench"], check=True)
    subprocess.run([build / "lookup_bench", *sys.argv[1:]], check=True)
