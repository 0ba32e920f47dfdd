#include "core/text.h"

#include "gtest/gtest.h"

namespace tensord {
namespace {

TEST(TextTest, ControlCharactersAndBrokenUtf8AreEscaped) {
  EXPECT_EQ(Printable("caf\xc3\xa9 \x1b[2J\n"), "caf\xc3\xa9 \\x1b[2J\\x0a");
  EXPECT_EQ(Printable("\xc2\x9b|\xff|\xe0\x80\x80|\xe2\x82"),
            "\\xc2\\x9b|\\xff|\\xe0\\x80\\x80|\\xe2\\x82");
  EXPECT_EQ(Quoted("%s"), "'%s'");
  EXPECT_LT(Quoted(std::string(100'000, 'x')).size(), 300);
}

}  // namespace
}  // namespace tensord
