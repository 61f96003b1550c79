// The configuration file, and what serve refuses before it needs any privilege.
#include <gmock/gmock.h>

#include "base/error.hpp"
#include "serve/config_file.hpp"
#include "serve/control.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace bpfpmu::test {
namespace {

using testing::HasSubstr;

Words settings_in(const std::string& content) {
  const TempDir dir;
  dir.write("c", content);
  Words found;
  for (const auto& [line, name, value] : serve::read_config(dir.path("c"))) {
    found.push_back(std::to_string(line) + '|' + name + '|' + value);
  }
  return found;
}

std::string complaint_about_config(const std::string& content) {
  const TempDir dir;
  dir.write("c", content);
  // The address cannot be used, so that a setting that passes starts no daemon.
  return run_bpfpmu({"serve", "--listen", "none", "--config", dir.path("c")}).err;
}

TEST(ServeConfig, ReadsLinesAsPeopleWriteThem) {
  EXPECT_THAT(settings_in("\xEF\xBB\xBF# mine\r\n\r\nInterval = 5s  # slow\r\n  --by=\"pod\"\r\n"
                          "expr = x=a / #num_cpus\nsampled"),
              testing::ElementsAre("3|interval|5s", "4|by|pod", "5|expr|x=a / #num_cpus",
                                   "6|sampled|true"));
  EXPECT_THAT(settings_in("\u00a0 by\u00a0=\u00a0pod\u00a0"), testing::ElementsAre("1|by|pod"));
}

TEST(ServeConfig, AMistakeIsNamedWithItsLine) {
  EXPECT_THAT(complaint_about_config("\nmax_series = 5"),
              testing::AllOf(HasSubstr("c:2: there is no setting"), HasSubstr("mean max-series")));
  EXPECT_THAT(complaint_about_config("interval = soon"), HasSubstr("c:1: 'soon' is not"));
  EXPECT_THAT(complaint_about_config("by: pod"), HasSubstr("is not NAME = VALUE"));
  EXPECT_THAT(complaint_about_config("event = [a, b]"), HasSubstr("repeat the line"));
  EXPECT_THAT(complaint_about_config("sampled = perhaps"), HasSubstr("true or false"));
  EXPECT_THAT(complaint_about_config("history-size = 12"), HasSubstr("at least 256K"));
  EXPECT_THAT(complaint_about_config(std::string("b\0y\0", 4)), HasSubstr("UTF-16"));
  EXPECT_THAT(complaint_about_config(std::string((1U << 20U) + 1, '\n')), HasSubstr("larger"));
}

TEST(ServeConfig, AFlagWinsOverTheFile) {
  EXPECT_THAT(complaint_about_config("listen = other\nhistory-size = 1.5 GiB"),
              HasSubstr("cannot listen on 'none'"));
}

TEST(ServeControl, PauseSaysWhenThereIsNoDaemon) {
  const TempDir dir;
  EXPECT_THAT(run_bpfpmu({"pause", "--control-dir", dir.path()}).err,
              HasSubstr("no 'bpfpmu serve'"));
  EXPECT_EQ(run_bpfpmu({"pause", "--control-dir", dir.path(), "--if-running"}).status, 0);
}

TEST(ServeControl, AnOrderIsAKnownWordAndAShortTag) {
  EXPECT_EQ(serve::parse_order("pause " + std::string(128, 't')).tag.size(), 128U);
  EXPECT_THROW(serve::parse_order("pause " + std::string(129, 't')), Error);
  EXPECT_THROW(serve::parse_order("stop now"), Error);
}

}  // namespace
}  // namespace bpfpmu::test
