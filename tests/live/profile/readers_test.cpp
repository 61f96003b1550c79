// The profile's files in the programs that people open them with.
#include <gmock/gmock.h>

#include "base/text.hpp"
#include "profile/formats.hpp"
#include "support/browser.hpp"
#include "support/json_rows.hpp"
#include "support/profiling.hpp"
#include "support/sample_profile.hpp"
#include "support/temp_dir.hpp"

namespace bpfpmu::test {
namespace {

// What protoc makes of the file, given pprof's own schema. Every field becomes an array.
Json decode_pprof(const std::string& path) {
  const Outcome decoded =
      Process({"sh", "-c",
               "cd /usr/share/gocode/src/github.com/google/pprof/proto && gzip -t < \"$0\" && "
               "gzip -dc < \"$0\" | protoc --decode=perftools.profiles.Profile profile.proto",
               path})
          .wait();
  if (decoded.status != 0 || !decoded.err.empty()) throw std::runtime_error(decoded.err);
  Json root;
  std::vector<Json*> open{&root};
  for (const std::string_view line : split(decoded.out, '\n')) {
    const std::string key(line.substr(0, line.find_first_of(": ")));
    if (line == "}") {
      open.pop_back();
    } else if (line.ends_with('{')) {
      open.push_back(&(*open.back())[key].emplace_back(Json::object()));
    } else {
      const std::string_view value = line.substr(key.size() + 2);
      const Json parsed = Json::parse(value, nullptr, false);  // not all of C's escapes are JSON's
      (*open.back())[key].push_back(parsed.is_discarded() ? Json(value) : parsed);
    }
  }
  return root;
}

// A line of folded stacks for each sample, with its labels in front.
std::string fold_pprof(const Json& profile) {
  const auto text = [&](const Json& index) -> std::string {
    return profile.at("string_table").at(index.at(0).get<std::size_t>());
  };
  const auto with_id = [&](const char* table, const Json& id) {
    return row_where(profile.at(table), "id", Json::array({id}));
  };
  std::string lines;
  for (const Json& sample : profile.at("sample")) {
    std::string frames;
    for (const Json& id : sample.at("location_id")) {
      const Json location = with_id("location", id);
      const Json mapping = with_id("mapping", location.at("mapping_id")[0]);
      EXPECT_LT(location.at("address")[0], mapping.at("memory_limit")[0]);
      const Json function = with_id("function", location.at("line")[0].at("function_id")[0]);
      frames.insert(0, ";" + text(function.at("name")));
    }
    for (const Json& label : sample.at("label")) {
      lines += text(label.at("key")) + "=" +
               (label.contains("str") ? text(label["str"]) : label.at("num")[0].dump()) + ",";
    }
    lines += frames + " " + sample.at("value").at(1).dump() + "\n";
  }
  return lines;
}

TEST(ProfileReaders, ProtocReadsPprofWithItsLabels) {
  const TempDir folder;
  folder.write("out.pb.gz", profile::to_pprof(sample_profile()));
  const Json decoded = decode_pprof(folder.path("out.pb.gz"));
  EXPECT_EQ(decoded["string_table"][0], "");
  EXPECT_EQ(decoded["duration_nanos"][0], 2'000'000'000);
  EXPECT_EQ(decoded["time_nanos"][0], 1'700'000'000'000'000'000);
  EXPECT_EQ(decoded["string_table"][decoded["sample_type"][1]["type"][0].get<int>()], "cycles");
  EXPECT_EQ(decoded["string_table"][decoded["mapping"][0]["build_id"][0].get<int>()], "abcd");
  const Folded stacks(fold_pprof(decoded));
  EXPECT_EQ(stacks.weight(), 1000);
  EXPECT_EQ(stacks.weight("cgroup=/pod/app/inner,comm=app,name=shop/checkout/app,namespace=shop,"
                          "pod=checkout,pid=41,;main;heavy;"),
            450);
  EXPECT_EQ(stacks.weight(";main;light;light;vfs_read;"), 50);
}

TEST(ProfileReaders, TheFilesExtensionPicksPprof) {
  REQUIRE_ROOT();
  const TempDir folder;
  const std::string path = folder.path("out.pb.gz");
  ASSERT_EQ(run_bpfpmu({"profile", "-e", "page-faults", "-c", "1", "-o", path, "--",
                        profiled_path("fp"), "faults", "100"})
                .status,
            0);
  EXPECT_NEAR(Folded(fold_pprof(decode_pprof(path))).weight(";main;shop::touch_many;"), 300, 3);
}

TEST(ProfileReaders, TheFlameGraphZoomsAndSearchesInChromium) {
  const TempDir folder;
  folder.write("out.svg", profile::to_svg(sample_profile()));
  const Json seen = Json::parse(run_in_browser(folder.path("out.svg"), R"js(
    const rect = name => Array.from(document.querySelectorAll('.frame'))
        .find(frame => frame.querySelector('text').textContent.startsWith(name))
        .querySelector('rect').getBoundingClientRect();
    const share = name => Math.round(100 * rect(name).width / rect('all').width);
    const mouse = (type, name) => {
      const {x, y, width, height} = rect(name);
      document.elementFromPoint(x + width / 2, y + height / 2)
          .dispatchEvent(new MouseEvent(type, {bubbles: true}));
    };
    const search = text => {
      const input = document.getElementById('search');
      input.value = text;
      input.dispatchEvent(new Event('input'));
      return [document.querySelectorAll('.match').length, document.getElementById('matched').textContent];
    };
    const seen = {first: [share('heavy'), share('light'), share('=')]};
    mouse('mouseover', '=');
    seen.details = document.getElementById('details').textContent;
    mouse('click', 'shop/checkout/app');
    seen.zoomed = [share('heavy'), share('light'), share('=')];
    seen.searches = ['light', '^(heavy|vfs)', '(', ''].map(search);
    document.dispatchEvent(new KeyboardEvent('keydown', {key: 'Escape'}));
    seen.reset = [share('heavy'), share('light'), share('=')];
    seen.scripts = document.querySelectorAll('script').length;
    seen.broken = window.broken ?? 0;
    return seen;
  )js"));
  EXPECT_EQ(seen["first"], Json({45, 15, 40}));
  EXPECT_EQ(seen["zoomed"], Json({75, 25, 0}));
  EXPECT_EQ(seen["reset"], seen["first"]);
  EXPECT_EQ(seen["searches"].dump(), R"([[2,"15.0% matched"],[2,"50.0% matched"],)"
                                     R"([0,"0.0% matched"],[0,""]])");
  EXPECT_EQ(seen["details"],
            R"(=</text><script>window.broken=1</script>]]>&"';\x1b[2J\x0a\xff: 40.00%, 1 sample)");
  EXPECT_EQ(seen["scripts"], 1);
  EXPECT_EQ(seen["broken"], 0);
}

}  // namespace
}  // namespace bpfpmu::test
