#pragma once

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_exception.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace hd::front {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::MessageMatches;

/// A new folder that is the working directory while this lives, and is then removed.
class Workplace {
public:
    Workplace();
    Workplace(const Workplace&) = delete;
    Workplace& operator=(const Workplace&) = delete;
    ~Workplace();

private:
    fs::path before_, path_;
};

/// Makes the folders on the way too.
void write_text(const fs::path& path, const std::string& text);
std::string read_text(const fs::path& path);

/// The content of every file under a folder, hidden ones too, by relative path. Empty if there is no such folder.
std::map<std::string, std::string> contents(const fs::path& folder);

/// The rows of an RFC 4180 table, by column name.
using Row = std::map<std::string, std::string>;
std::vector<Row> read_table(const fs::path& path);

/// Writes 4 s of 64 channels, with one pulse of S/N 30 at `time_s` and DM 200.
void write_observation(const fs::path& path, double time_s = 2);

/// Writes that observation over and over for an hour, so that a search of it is far from its end when a signal comes.
void write_hour(const fs::path& path);

}  // namespace hd::front
