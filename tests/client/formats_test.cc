// What NumPy and Pillow really write is tested from Python, in e2e/. These are the damaged files.
#include "tests/support/random.h"
#include "tests/support/support.h"
#include "tools/tensorctl/latencies.h"
#include "tools/tensorctl/npy.h"
#include "tools/tensorctl/program_file.h"

namespace tensord {
namespace {

std::string NpyFile(const std::string& header, size_t data_bytes) {
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) + '\0' + header +
         std::string(data_bytes, '\0');
}

TEST(NpyTest, ReadsOtherWritersHeaders) {
  EXPECT_EQ(ParseNpy(NpyFile(R"({"shape":(2L,3L,),"fortran_order":False,"descr":"u1"})", 6))
                ->info.ToString(),
            "u8[2,3]");
}

TEST(NpyTest, RefusalsNameTheCause) {
  const auto file = [](const std::string& descr, const std::string& shape) {
    return NpyFile("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + ", }", 8);
  };
  EXPECT_TRUE(Fails(ParseNpy(file("'<f4'", "(3,)")), "truncated"));
  EXPECT_TRUE(Fails(ParseNpy(file("'|O'", "(1,)")), "its type is '|O'"));
  EXPECT_TRUE(Fails(ParseNpy(file("''", "(1,)")), "its type is ''"));
  EXPECT_TRUE(Fails(ParseNpy(file("[('a', '<f4')]", "(1,)")), "structured"));
  EXPECT_TRUE(Fails(ParseNpy(file("'<f4'", "(-1,)")), "damaged"));
  EXPECT_TRUE(Fails(ParseNpy(file("'<f4'", "(99999999999999999999,)")), "damaged"));
  EXPECT_TRUE(Fails(ParseNpy(file("'<f4'", "(4294967296, 4294967296)")), "overflows"));
  EXPECT_TRUE(Fails(ParseNpy(file("'<f4'", "(1,1,1,1,1,1,1,1,1)")), "rank is 9"));
}

TEST(NpyTest, NoDamageReachesOutsideTheFile) {
  const TensorInfo info = Dense(DType::kI16, {2, 3});
  const std::string good = NpyHeader(info) + std::string(12, 'x');
  ASSERT_EQ(ParseNpy(good)->info.Packed(), info);
  for (size_t size = 1; size < good.size(); ++size)
    ASSERT_TRUE(Fails(ParseNpy(good.substr(0, size)), "truncated")) << size;
  Random random(1);
  for (int i = 0; i < 5000; ++i) {
    std::string bad = good;
    for (int64_t n = random.Int(1, 3); n > 0; --n)
      bad[random.Int(6, 75)] = random.Pick<char>({'\0', '\xff', '9', ',', ')', '\'', '>', '}', 2});
    const StatusOr<Array> array = ParseNpy(bad);
    ASSERT_TRUE(!array.ok() || array->info.total_size() <= std::ssize(array->memory));
  }
}

TEST(ProgramFileTest, ReadsTextAndJsonAsEditorsSaveThem) {
  const char* text =
      "\xef\xbb\xbf# note\r\ninputs { name: 'x' }\r\nnodes { op: 'floor' inputs: 'x' outputs: 'y' "
      "}\r\noutputs: 'y'";
  const char* json =
      "\xef\xbb\xbf \r\n"
      R"({"inputs": [{"name": "x"}], "nodes": [{"op": "floor", "inputs": ["x"], "outputs": ["y"]}], "outputs": ["y"]})";
  for (const char* file : {text, json})
    EXPECT_EQ(ParseProgram(file).value().nodes.at(0).op, "floor");
  EXPECT_TRUE(Fails(ParseProgram("inputs {}\nnode {}"), "line 2"));
  EXPECT_TRUE(Fails(ParseProgram(R"({"node": []})"), "node"));
  EXPECT_TRUE(Fails(ParseProgram("\xff\xfe{"), "UTF-16 is damaged"));
}

TEST(LatenciesTest, PercentilesOfSeveralClients) {
  Latencies all;
  Latencies other;
  for (int i = 1; i <= 1000; ++i) (i % 2 == 0 ? all : other).Add(std::chrono::microseconds(i));
  all.Merge(other);
  EXPECT_NEAR(all.Percentile(50), 500, 2);
  EXPECT_NEAR(all.Percentile(99), 990, 3);
}

}  // namespace
}  // namespace tensord
