"""Modelled cycles of the part of an arm64 program that lies between the marks of marks.h.

qemu lists the instructions that ran, and llvm-mca schedules them on a core's pipeline. Every load
hits the first-level cache and every branch is predicted, so this compares arithmetic alone.
"""

import re
import subprocess
from pathlib import Path

CORES = ["cortex-a55", "neoverse-n1"]
BEGIN, END = "d5032fdf", "d5032fff"
TARGET = ["-mattr=+v8.2a,+fullfp16,+dotprod,+lse,+rcpc"]
STRETCH, STRETCHES = 10_000, 16  # A longer trace is judged by this many stretches of this length.


def trace(command: list[str], sysroot: Path, log: Path) -> list[str]:
    """The opcodes executed between the marks, in hexadecimal."""
    qemu = ["qemu-aarch64", "-cpu", "cortex-a76", "-L", str(sysroot)]
    subprocess.run([*qemu, "-d", "in_asm,exec,nochain", "-D", str(log), *command], check=True)
    blocks: dict[str, list[str]] = {}  # By address.
    listing: list[str] | None = None
    ran: list[str] = []
    with log.open() as lines:
        for line in lines:
            if line.startswith("Trace"):
                block = blocks[line.split("/", 2)[1].lstrip("0")]
                if ran or BEGIN in block:
                    ran += block
            elif line.startswith("0x"):
                address, opcode = line.split(None, 2)[:2]
                if listing is None:
                    listing = blocks[address[2:-1].lstrip("0")] = []
                listing.append(opcode)
            else:
                listing = None
    log.unlink()
    return ran[ran.index(BEGIN) + 1 : ran.index(END)]


def assembly(opcodes: list[str]) -> list[str]:
    distinct = list(dict.fromkeys(opcodes))
    source = "\n".join(",".join(map(hex, bytes.fromhex(opcode)[::-1])) for opcode in distinct)
    command = ["llvm-mc-19", "-triple=aarch64", "--disassemble", *TARGET]
    listing = subprocess.check_output(command, input=source, text=True)
    # llvm-mca charges a call 100 cycles, for a callee that it expects not to see.
    lines = re.findall(r"^\t([a-z].*)", re.sub(r"\tbl(r?)\t", r"\tb\1\t", listing), re.MULTILINE)
    text = dict(zip(distinct, lines, strict=True))
    return [text[opcode] for opcode in opcodes]


def cycles(instructions: list[str], core: str) -> float:
    step = max(STRETCH, len(instructions) // STRETCHES)
    stretches = [instructions[at : at + STRETCH] for at in range(0, len(instructions), step)]
    regions = "".join("# LLVM-MCA-BEGIN\n" + "\n".join(s) + "\n# LLVM-MCA-END\n" for s in stretches)
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", *TARGET, "--iterations=1"]
    command += ["--all-views=false", "--summary-view", "--skip-unsupported-instructions=lack-sched"]
    summary = subprocess.check_output(command, input=regions, text=True, stderr=subprocess.DEVNULL)
    total = sum(map(int, re.findall(r"^Total Cycles: +(\d+)", summary, re.MULTILINE)))
    return total * len(instructions) / sum(map(len, stretches))


def model(command: list[str], sysroot: Path, log: Path) -> list[float]:
    """Cycles on each of CORES."""
    instructions = assembly(trace(command, sysroot, log))
    return [cycles(instructions, core) for core in CORES]
