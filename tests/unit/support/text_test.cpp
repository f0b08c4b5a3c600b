#include "support/text.hpp"

#include <gtest/gtest.h>

namespace torchtriage {
namespace {

TEST(Text, OnlyWholeWordsAreReplaced) { EXPECT_EQ(replace_word("s1*s10 + a.s1 - s1", "s1", "n"), "n*s10 + a.s1 - n"); }

TEST(Text, ALineIsNotCutInsideACharacter) { EXPECT_EQ(one_line("a\tb\xc3\xa9xyzw", 7), "a b..."); }

TEST(Text, QuotingKeepsTextAsText) {
  EXPECT_EQ(shell_quote("a/b.c"), "a/b.c");
  EXPECT_EQ(shell_quote("it's $HOME"), R"('it'\''s $HOME')");
  EXPECT_EQ(python_quote("a\"b\\\n"), R"("a\"b\\\x0a")");
}

}  // namespace
}  // namespace torchtriage
