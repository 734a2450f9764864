#include "tests/front/helpers.hpp"

#include <cstdlib>
#include <fstream>
#include <iterator>

#include "hd/simulate.hpp"

namespace hd::front {

Workplace::Workplace() : before_(fs::current_path()) {
    std::string name = fs::temp_directory_path() / "hodr-XXXXXX";
    REQUIRE(::mkdtemp(name.data()) != nullptr);
    path_ = name;
    fs::current_path(path_);
}

Workplace::~Workplace() {
    std::error_code ignored;
    fs::current_path(before_, ignored);
    fs::remove_all(path_, ignored);
}

void write_text(const fs::path& path, const std::string& text) {
    fs::create_directories(fs::absolute(path).parent_path());
    std::ofstream(path) << text;
}

std::string read_text(const fs::path& path) {
    std::ifstream in(path);
    if (!in) FAIL("cannot read " << path);
    return {std::istreambuf_iterator<char>(in), {}};
}

std::map<std::string, std::string> contents(const fs::path& folder) {
    std::map<std::string, std::string> files;
    if (!fs::exists(folder)) return files;
    for (const auto& entry : fs::recursive_directory_iterator(folder)) {
        if (entry.is_regular_file()) files[entry.path().lexically_relative(folder)] = read_text(entry);
    }
    return files;
}

std::vector<Row> read_table(const fs::path& path) {
    std::vector<std::vector<std::string>> lines = {{""}};
    bool quoted = false;
    char previous = 0;
    for (const char letter : read_text(path)) {
        if (letter == '"') {
            if (!quoted && previous == '"') lines.back().back() += '"';
            quoted = !quoted;
        } else if (!quoted && letter == ',') {
            lines.back().emplace_back();
        } else if (!quoted && letter == '\n') {
            lines.emplace_back(1);
        } else {
            lines.back().back() += letter;
        }
        previous = letter;
    }
    REQUIRE(previous == '\n');
    std::vector<Row> rows(lines.size() - 2);
    for (std::size_t i = 0; i < rows.size(); ++i) {
        REQUIRE(lines[i + 1].size() == lines[0].size());
        for (std::size_t column = 0; column < lines[0].size(); ++column)
            rows[i][lines[0][column]] = lines[i + 1][column];
    }
    return rows;
}

void write_observation(const fs::path& path, double time_s) {
    fs::create_directories(fs::absolute(path).parent_path());
    write_sigproc(*simulate({.channels = 64,
                             .fch1 = 1500,
                             .foff = -2,
                             .tsamp = 1e-3,
                             .seconds = 4,
                             .pulses = {{.time_s = time_s, .dm = 200, .fwhm_s = 4e-3, .snr = 30}}}),
                  path);
}

void write_hour(const fs::path& path) {
    write_observation(path);
    const std::string whole = read_text(path);
    const std::string spectra = whole.substr(whole.size() - std::size_t{4000} * 64);
    std::ofstream hour(path, std::ios::app);
    for (int i = 1; i < 900; ++i) hour << spectra;
}

}  // namespace hd::front
