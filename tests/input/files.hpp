#pragma once

// Files that tests write, byte by byte and without the code under test.

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "hd/error.hpp"
#include "hd/input.hpp"
#include "tests/support/unpack.hpp"

namespace hd::test {

using Catch::Matchers::ContainsSubstring;
using Paths = std::vector<std::filesystem::path>;

/// A folder that lasts as long as the object.
class Scratch {
public:
    Scratch() { std::filesystem::create_directories(root_); }
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ~Scratch() {
        std::error_code ignored;
        std::filesystem::remove_all(root_, ignored);
    }

    [[nodiscard]] const std::filesystem::path& root() const { return root_; }

    [[nodiscard]] std::filesystem::path write(const std::string& name, const std::string& bytes) const {
        std::filesystem::remove(root_ / name);  // truncating makes some file systems flush
        std::ofstream(root_ / name, std::ios::binary) << bytes;
        return root_ / name;
    }

private:
    std::filesystem::path root_ =
        std::filesystem::temp_directory_path() / ("hodr-input-" + std::to_string(std::random_device{}()));
};

inline std::unique_ptr<Source> open(const std::filesystem::path& file, const InputOptions& options = {}) {
    return open_observation({&file, 1}, options);
}

/// The message of the error of type E that `action` throws.
template <typename E = InputError, typename Action>
std::string error_of(Action action) {
    try {
        action();
    } catch (const E& error) {
        return error.what();
    }
    return "nothing was thrown";
}

/// Why a file of these bytes is refused.
inline std::string refusal(const std::string& bytes) {
    const Scratch scratch;
    const std::string message = error_of([&] { open(scratch.write("odd.dat", bytes)); });
    CHECK_THAT(message, ContainsSubstring("odd.dat"));
    return message;
}

/// A file from a real telescope. Skips the test if it is not there.
inline std::filesystem::path real_file(const std::string& name) {
    const char* const folder = std::getenv("HODR_TEST_DATA");
    if (folder == nullptr || !std::filesystem::exists(std::filesystem::path(folder) / name)) SKIP("no " << name);
    return std::filesystem::path(folder) / name;
}

inline bool near(double a, double b, double tolerance) { return std::abs(a - b) <= tolerance; }

template <typename T>
std::string little(T value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <typename T>
std::string big(T value) {
    const std::string bytes = little(value);
    return {bytes.rbegin(), bytes.rend()};
}

/// Packs values: as integers below 32 bits, and as floats at 32.
inline std::string pack(const std::vector<float>& values, int bits, bool big_endian = false) {
    std::string bytes;
    for (std::size_t i = 0; i < values.size(); ++i) {
        const auto whole = static_cast<int>(values[i]);
        if (bits == 32) {
            bytes += big_endian ? big(values[i]) : little(values[i]);
        } else if (bits == 16) {
            bytes += big_endian ? big(static_cast<std::int16_t>(whole)) : little(static_cast<std::int16_t>(whole));
        } else {
            const auto used = static_cast<int>(i * bits % 8);
            if (used == 0) bytes += '\0';
            bytes.back() =
                static_cast<char>(bytes.back() | (whole & ((1 << bits) - 1)) << (big_endian ? 8 - bits - used : used));
        }
    }
    return bytes;
}

/// Rounded Gaussian noise.
inline std::vector<float> noise(std::size_t count, float mean, float sigma, unsigned seed = 1) {
    std::mt19937 random(seed);
    std::normal_distribution<float> normal(mean, sigma);
    std::vector<float> values(count);
    for (float& value : values) value = std::round(normal(random));
    return values;
}

/// Noise that fills the unsigned range of `bits`, or of 16 if there are more.
inline std::vector<float> levels(std::size_t count, int bits, unsigned seed = 1) {
    const auto top = static_cast<float>((1 << std::min(bits, 16)) - 1);
    std::vector<float> values = noise(count, top / 2, std::max(top / 8, 1.0F), seed);
    for (float& value : values) value = std::clamp(value, 0.0F, top);
    return values;
}

inline std::string sigproc_string(const std::string& text) { return little(static_cast<int>(text.size())) + text; }

/// A SIGPROC header of 16 channels at 8 bits, with keys changed, added or, given no bytes, removed.
inline std::string sigproc(std::map<std::string, std::string> keys = {}, const std::string& more = "") {
    keys.insert({{"nchans", little(16)},
                 {"nbits", little(8)},
                 {"tsamp", little(1e-3)},
                 {"fch1", little(1500.0)},
                 {"foff", little(-2.0)},
                 {"tstart", little(60000.25)}});
    std::string bytes = sigproc_string("HEADER_START");
    for (const auto& [key, value] : keys) bytes += value.empty() ? "" : sigproc_string(key) + value;
    return bytes + more + sigproc_string("HEADER_END");
}

/// A DADA header of 16 channels at 8 bits, likewise.
inline std::string dada(std::map<std::string, std::string> keys = {}) {
    keys.insert({{"HDR_SIZE", "4096"},
                 {"NCHAN", "16"},
                 {"NBIT", "8"},
                 {"NPOL", "1"},
                 {"BW", "-32"},
                 {"FREQ", "1485"},
                 {"TSAMP", "1000"},
                 {"UTC_START", "2023-02-25-06:00:00"}});
    std::string text;
    for (const auto& [key, value] : keys) {
        if (!value.empty()) text.append(key).append(" \t").append(value).append("  # a comment\n");
    }
    text.resize(keys["HDR_SIZE"] == "8192" ? 8192 : 4096);
    return text;
}

/// Calls `parse` on damaged copies of `bytes`. It may only succeed or throw hd::Error, and must do both.
template <typename Parse>
void mutate(const std::string& bytes, std::size_t reach, int rounds, Parse parse) {
    std::mt19937 random(bytes.size());
    const std::vector<std::string> odd{
        little(-1), little(0x7fffffff), little(std::nan("")), little(1e308), "-", "1e300", "\n", "0",
        ":",        "99999999999"};
    int refused = 0;
    for (int round = 0; round < rounds; ++round) {
        std::string damaged = bytes;
        for (auto edits = 1 + random() % 3; edits > 0 && !damaged.empty(); --edits) {
            const std::size_t at = random() % std::min(reach, damaged.size());
            const std::string& piece = odd[random() % odd.size()];
            const auto choice = random() % 16;
            if (choice == 0) {
                damaged.resize(at);
            } else if (choice < 3) {
                damaged.erase(at, 1 + random() % 8);
            } else if (choice < 9) {
                damaged.replace(at, piece.size(), piece);
            } else {
                damaged[at] = static_cast<char>(damaged[at] ^ (1 << (random() % 8)));
            }
        }
        try {
            parse(damaged);
        } catch (const Error&) {
            ++refused;
        }
    }
    CHECK(refused > 0);
    CHECK(refused < rounds);
}

/// Damages a data file. What still opens must have a sane header and read to its end.
inline void mutate_data_file(const std::string& bytes, std::size_t reach, int rounds) {
    const Scratch scratch;
    mutate(bytes, reach, rounds, [&](const std::string& damaged) {
        const auto source = open(scratch.write("damaged", damaged));
        const Header& header = source->header();
        REQUIRE((header.samples > 0 && header.tsamp > 0 && std::isfinite(header.seconds() + header.start.seconds)));
        REQUIRE(std::ranges::all_of(header.freq_mhz, [](double f) { return f > 0 && std::isfinite(f); }));
        reference::unpack(*source, header.samples - 1, 1);
    });
}

}  // namespace hd::test
