#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <limits>

#include "hd/error.hpp"
#include "hd/settings.hpp"
#include "tests/front/helpers.hpp"

namespace hd::front {
namespace {

Settings load(const std::string& text) {
    write_text("conf/my.toml", text);
    return load_settings("conf/my.toml");
}

std::string listing(const Settings& settings) {
    std::string text;
    for (const Setting& setting : all_settings())
        text += std::string(setting.name) + "=" + setting.text(settings) + "\n";
    return text;
}

TEST_CASE("The default settings are the documented ones") {
    const Settings settings;
    CHECK_NOTHROW(validate(settings));
    CHECK_THAT(listing(settings),
               ContainsSubstring("dm_min=0\ndm_max=3000\ncoherent_dm=-1\nwidth_max=0\nthreshold=7\nbands=8\n"));
    CHECK(settings.group == "snr");
    CHECK(settings.device == "auto");
    CHECK(static_cast<float>(settings.group_width) == Tolerances{}.width);
    CHECK(as_written(2.1F) == 2.1);
}

TEST_CASE("Each setting has a member of its own") {
    for (const Setting& a : all_settings()) {
        for (const Setting& b : all_settings()) CHECK((a.member == b.member) == (a.name == b.name));
    }
}

TEST_CASE("Validation names the setting and its value") {
    const auto refused = [](const Settings& settings, const char* message) {
        CHECK_THROWS_MATCHES(validate(settings), ConfigError, MessageMatches(ContainsSubstring(message)));
    };
    const auto with = [](auto member, auto value) {
        Settings settings;
        settings.*member = value;
        return settings;
    };
    refused(with(&Settings::dm_min, -1), "dm_min = -1");
    refused(with(&Settings::dm_min, 4000), "above dm_max = 3000");
    refused(with(&Settings::threshold, std::numeric_limits<double>::quiet_NaN()), "threshold = nan");
    refused(with(&Settings::width_max, -1), "width_max = -1");
    refused(with(&Settings::bands, 3), "1|2|4|8");
    refused(with(&Settings::threads, -2), "threads = -2");
    refused(with(&Settings::group, "best"), "group = 'best'");
    for (const char* device : {"gpu", "cuda:", "cuda:N", "cuda:-1", "cuda:1x", ""})
        refused(with(&Settings::device, device), "device = ");
    CHECK_NOTHROW(validate(with(&Settings::device, "cuda:12")));
}

TEST_CASE("A TOML file reads the same however it was typed or saved") {
    const Workplace here;
    const std::string text =
        GENERATE("dm_max = 1000\nbands = 2\ngroup = \"min-label\"\nclean = false\nzap = [\"7\"]\n",
                 "\r\ndm_max = 1000\r\n\r\nbands = 2 # two\r\ngroup = \"min-label\"\r\nclean = false\r\nzap = [\"7\"]",
                 "\xEF\xBB\xBF"
                 "dm-max = 1e3\nBands = 2.0\nGROUP = 'Min-Label'\nclean = 'False'\nzap = 7\n",
                 "zap = [7]\n\tdm_max=\"1000\"\nbands='2'\nclean=false\ngroup='min-label'\n");
    Settings expected;
    expected.dm_max = 1000;
    expected.bands = 2;
    expected.group = "min-label";
    expected.clean = false;
    expected.zap = {"7"};
    CHECK(listing(load(text)) == listing(expected));
}

TEST_CASE("A TOML error gives the file, the line and the cause") {
    const Workplace here;
    const auto [line, cause] = GENERATE(table<std::string, std::string>({
        {"treshold = 8", "Did you mean threshold?"},
        {"dmmax = 8", "Did you mean dm_max?"},
        {"colour_of_plots = 8", "not a setting. `hodr"},
        {"threshold = 'high'", "'high' is not a number"},
        {"threshold = '7,5'", "'7,5' is not a number"},
        {"threshold = nan", "not a number"},
        {"threshold = true", "not a number"},
        {"threshold = [7, 8]", "takes one value"},
        {"threshold = 1", "Use 3 to"},
        {"threads = 1.5", "whole number"},
        {"clean = 2", "true or false"},
        {"zap = [[1, 2]]", "flat list"},
        {"group = snr", "text in quotes"},
        {"[search]", "no sections"},
    }));
    CHECK_THROWS_MATCHES(load("# a comment\r\n\r\n" + line + "\r\n"), ConfigError,
                         MessageMatches(ContainsSubstring("conf/my.toml:3: ") && ContainsSubstring(cause)));
}

TEST_CASE("A setting given under two spellings, a missing file and a folder are refused") {
    const Workplace here;
    CHECK_THROWS_MATCHES(load("dm_max = 1\ndm-max = 2\n"), ConfigError, MessageMatches(ContainsSubstring("set twice")));
    CHECK_THROWS_MATCHES(load_settings("none.toml"), ConfigError, MessageMatches(ContainsSubstring("none.toml")));
    CHECK_THROWS_AS(load_settings("conf"), ConfigError);
}

TEST_CASE("Masks in a TOML file are relative to that file") {
    const Workplace here;
    CHECK(load("mask = ['a.txt', '/data/b.mask']").mask == std::vector<std::string>{"conf/a.txt", "/data/b.mask"});
    CHECK(load("mask = ['presto:a.txt', '12:00.txt']").mask ==
          std::vector<std::string>{"presto:conf/a.txt", "conf/12:00.txt"});
}

TEST_CASE("Every preset loads, and defaults.toml and the manual list every setting") {
    const fs::path root = HODR_ROOT;
    int presets = 0;
    for (const auto& entry : fs::directory_iterator(root / "config")) {
        if (entry.path().extension() == ".service") continue;
        CHECK_NOTHROW(validate(load_settings(entry)));
        ++presets;
    }
    CHECK(presets > 1);
    CHECK(listing(load_settings(root / "config/defaults.toml")) == listing({}));
    const std::string defaults = read_text(root / "config/defaults.toml");
    const std::string manual = read_text(root / "docs/searching.md");
    for (const Setting& setting : all_settings()) {
        std::string name(setting.name);
        CHECK_THAT(defaults, ContainsSubstring("\n" + name + " = "));
        std::ranges::replace(name, '_', '-');
        CHECK_THAT(manual, ContainsSubstring("`--" + name + "`"));
    }
}

}  // namespace
}  // namespace hd::front
