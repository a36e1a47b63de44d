"""Fuzzes the readers. Corpora and findings are kept in build/fuzz, and a finding fails."""

import argparse
import os
import re
import shutil
import subprocess
import sys

from tests.fuzz import seeds
from tests.fuzz.places import SEED_BLOCK, WORK
from tests.support import ROOT

TARGETS = ["native", *seeds.KINDS]
LIMITS = ["-timeout=20", "-rss_limit_mb=2048", "-len_control=0"]


def native_fuzzer():
    compiler = os.environ.get("CLANG", "clang++")
    if not shutil.which(compiler):
        sys.exit("the native target needs clang++ and libFuzzer; set CLANG if it has another name")
    program = WORK / "native-fuzzer"
    sources = [ROOT / "tests/fuzz/block.cc", *ROOT.glob("native/reader/*.cc")]
    sources += [*ROOT.glob("native/recorder/*.cc"), ROOT / "native/folder/packing.cc"]
    if not program.exists() or any(
        path.stat().st_mtime > program.stat().st_mtime
        for path in (*sources, *ROOT.glob("native/*/*.h"))
    ):
        checks = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
        flags = ["-std=c++17", "-O1", "-g", "-D_GLIBCXX_ASSERTIONS", "-I", ROOT / "native"]
        subprocess.run([compiler, *flags, *checks, *sources, "-o", program], check=True)
    return program


def fuzz(target, seconds):
    """Whether nothing was found."""
    corpus, findings, log = (WORK / target / name for name in ("corpus", "findings", "log"))
    shutil.rmtree(findings, ignore_errors=True)
    for folder in (corpus, findings):
        folder.mkdir(parents=True, exist_ok=True)
    is_native = target == "native"
    for number, seed in enumerate(seeds.KINDS["block" if is_native else target]()):
        (corpus / f"seed-{number}").write_bytes(seed)
    command = (
        [native_fuzzer()] if is_native else [sys.executable, "-m", "tests.fuzz.target", target]
    )
    options = [f"-max_total_time={seconds}", f"-artifact_prefix={findings}/", *LIMITS]
    options.append(f"-max_len={128 if is_native else 16384}")
    environment = os.environ | {"SEED_BLOCK": str(SEED_BLOCK)}
    with log.open("wb") as output:
        done = subprocess.run([*command, *options, corpus], env=environment, stderr=output)

    # libFuzzer also keeps inputs that were merely slow.
    found = [path for path in findings.iterdir() if not path.name.startswith("slow-unit")]
    tried = re.findall(r"#(\d+)\s+\w+\s+cov: (\d+)", log.read_text(errors="replace")) or [(0, 0)]
    print("{}: {:,} inputs, {:,} edges".format(target, *map(int, tried[-1])), flush=True)
    if found or done.returncode:
        print(f"  {len(found)} found, in {findings}; see {log}", flush=True)
    is_guided = int(tried[-1][1]) > 0
    if not is_guided:
        print(f"  no code was instrumented; see {log}", flush=True)
    return is_guided and not found and not done.returncode


def main():
    parser = argparse.ArgumentParser(prog="make fuzz ARGS=", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--seconds", type=int, default=120, help="for each (default: 120)")
    args = parser.parse_args()
    if unknown := set(args.targets) - set(TARGETS):
        parser.error(f"there is no target {min(unknown)}")
    seeds.record_block()
    results = [fuzz(target, args.seconds) for target in args.targets or TARGETS]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
