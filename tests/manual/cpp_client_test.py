"""The examples of docs/cpp-client.md, as one program."""

from conftest import build_and_run
from pages import examples_of, write_models

PRELUDE = """
#include <tensord/tensord.h>

#include <algorithm>
#include <cassert>

using namespace std::chrono_literals;

// As much of a cv::Mat as the page uses.
struct {
  int channels() const { return 3; }

  int rows = 2;
  int cols = 5;
  size_t step = 16;
  unsigned char data[32] = {};
} mat;
"""


def test_the_examples_hold(tmp_path):
    examples = examples_of("docs/cpp-client.md", "cpp")
    assert examples
    # Each sees the names of those before it, and may use them anew.
    body = "".join("{\n" + example for example in examples) + "}" * len(examples)
    (tmp_path / "main.cc").write_text(f"{PRELUDE}\nint main() {body}\n")
    write_models(tmp_path, body)
    build_and_run(tmp_path / "main.cc")
