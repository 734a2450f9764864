// Observations in several files, and files of several observations.

#include <spdlog/spdlog.h>

#include <catch2/generators/catch_generators.hpp>

#include "tests/input/files.hpp"

namespace hd::test {
namespace {

using Keys = std::map<std::string, std::string>;

std::string start_after(double spectra) { return little(60000.25 + spectra * 1e-3 / 86400); }

/// The sizes of the groups that files with these keys make, each of 40 spectra.
std::vector<std::size_t> group_sizes(const std::vector<std::pair<std::string, Keys>>& files) {
    const Scratch scratch;
    Paths paths;
    for (const auto& [name, keys] : files) {
        std::filesystem::create_directories((scratch.root() / name).parent_path());
        paths.push_back(scratch.write(name, sigproc(keys) + std::string(640, 1)));
    }
    std::vector<std::size_t> sizes;
    for (const Paths& group : group_observations(paths)) sizes.push_back(group.size());
    return sizes;
}

}  // namespace

TEST_CASE("An observation cut up in time and frequency reads as the whole") {
    const int bits = GENERATE(1, 2, 8, 32);
    const int products = GENERATE(1, 2);
    const double step = GENERATE(-2.0, 2.0);
    const bool as_dada = GENERATE(false, true);
    CAPTURE(bits, products, step, as_dada);
    constexpr int channels = 48, spectra = 100;
    const auto values = levels(std::size_t{spectra} * products * channels, bits);
    const Scratch scratch;
    const auto write = [&](int first, int end, int low, int high) {
        std::vector<float> own;
        for (int line = first * products; line < end * products; ++line)
            own.insert(own.end(), &values[line * channels + low], &values[line * channels + high - 1] + 1);
        const std::string header = as_dada ? dada({{"NBIT", std::to_string(bits)},
                                                   {"NPOL", std::to_string(products)},
                                                   {"ORDER", "TPF"},
                                                   {"NCHAN", std::to_string(high - low)},
                                                   {"BW", std::to_string(step * (high - low))},
                                                   {"FREQ", std::to_string(1500 + step * (low + high - 1) / 2)},
                                                   {"PICOSECONDS", std::to_string(first * 1'000'000'000L)}})
                                           : sigproc({{"nbits", little(bits)},
                                                      {"nifs", little(products)},
                                                      {"nchans", little(high - low)},
                                                      {"foff", little(step)},
                                                      {"fch1", little(1500 + step * low)},
                                                      {"tstart", start_after(first)}});
        return scratch.write(fmt::format("{}-{}-{}-{}", first, end, low, high), header + pack(own, bits));
    };
    const auto whole = open(write(0, spectra, 0, channels));
    Paths pieces;
    for (const auto& [low, high] : {std::pair{0, 8}, {8, 32}, {32, 48}}) {
        const std::vector cuts{0, 3, 5 + low / 8, 16, 37, 50, 77, spectra};
        for (std::size_t i = 1; i < cuts.size(); ++i) pieces.push_back(write(cuts[i - 1], cuts[i], low, high));
    }
    Paths named = pieces;
    std::ranges::shuffle(named, std::mt19937(bits));
    CHECK(group_observations(named) == std::vector<Paths>{pieces});
    CHECK(group_observations(named, {.join = false}).size() == pieces.size());
    const auto joined = open_observation(named);
    CHECK(joined->header().freq_mhz == whole->header().freq_mhz);
    CHECK(joined->header().start.seconds == whole->header().start.seconds);
    CHECK(reference::unpack(*joined) == reference::unpack(*whole));
    CHECK(reference::unpack(*joined, 40, 11) == reference::unpack(*whole, 40, 11));
}

TEST_CASE("A sub-band that ends early goes on with zeros") {
    const Scratch scratch;
    const Paths files{scratch.write("a", sigproc() + std::string(320, 1)),
                      scratch.write("b", sigproc({{"fch1", little(1468.0)}}) + std::string(160, 2))};
    const auto values = reference::unpack(*open_observation(files));
    REQUIRE(values.size() == 640);
    CHECK((values[9 * 32 + 16] == 2 && values[10 * 32 + 16] == 0 && values[10 * 32 + 15] == 1));
}

TEST_CASE("Files are joined only where their headers leave no doubt") {
    using Sizes = std::vector<std::size_t>;
    const auto sizes_with = [](const Keys& keys) { return group_sizes({{"a", {}}, {"b", keys}}); };
    const Keys next{{"tstart", start_after(40)}};
    const Keys lower{{"fch1", little(1468.0)}};
    CHECK(sizes_with(next) == Sizes{2});
    CHECK(sizes_with(lower) == Sizes{2});
    CHECK(sizes_with({{"tstart", start_after(40.3)}}) == Sizes{2});
    CHECK(sizes_with({{"fch1", little(1436.0)}}) == Sizes{2});
    for (const Keys& apart : std::vector<Keys>{{},
                                               {{"tstart", start_after(41)}},
                                               {{"tstart", start_after(39)}},
                                               {{"fch1", little(1470.0)}},
                                               {{"fch1", little(800.0)}},
                                               {{"fch1", little(1468.0)}, {"foff", little(-4.0)}},
                                               {{"fch1", little(1468.0)}, {"tstart", start_after(1)}}}) {
        CHECK(sizes_with(apart) == Sizes{1, 1});
    }
    for (Keys other : std::vector<Keys>{{{"ibeam", little(2)}},
                                        {{"source_name", sigproc_string("B")}},
                                        {{"src_raj", little(100.0)}},
                                        {{"refdm", little(5.0)}},
                                        {{"tsamp", little(2e-3)}}}) {
        Keys later = other;
        later.merge(Keys(next));
        other.merge(Keys(lower));
        CHECK(sizes_with(later) == Sizes{1, 1});
        CHECK(sizes_with(other) == Sizes{1, 1});
    }
    CHECK(group_sizes({{"a", {{"tstart", ""}}}, {"b", {{"tstart", ""}, {"fch1", little(1468.0)}}}}) == Sizes{1, 1});
    // Beams whose headers are alike.
    for (const Keys& second : {next, lower}) {
        CHECK(group_sizes({{"x/a", {}}, {"x/b", second}, {"y/a", {}}, {"y/b", second}}) == Sizes{2, 2});
        CHECK(group_sizes({{"x_1", {}}, {"x_2", second}, {"y_1", {}}, {"y_2", second}}) == Sizes{2, 2});
        CHECK(group_sizes({{"x_1", {}}, {"x_2", {}}, {"x_3", second}, {"x_4", second}}) == Sizes{1, 1, 1, 1});
    }
}

TEST_CASE("Files that were put end to end are read as they were") {
    const Scratch scratch;
    const auto values = levels(1280, 8);
    const std::string bytes = pack(values, 8);
    const bool as_dada = GENERATE(false, true);
    const auto file_of = [&](int day, int spectra, const std::string& data) {
        if (!as_dada) return sigproc({{"tstart", start_after(day * 86400e3 + spectra)}}) + data;
        return dada({{"UTC_START", fmt::format("2023-02-{}-06:00:00", 25 + day)},
                     {"OBS_OFFSET", std::to_string(16 * spectra)},
                     {"FILE_SIZE", std::to_string(data.size())}}) +
               data;
    };
    const Paths all{scratch.write(
        "a", file_of(0, 0, bytes.substr(0, 640)) + file_of(0, 40, bytes.substr(640)) + file_of(1, 0, bytes))};
    const auto groups = group_observations(all);
    REQUIRE(groups.size() == 2);
    for (const int day : {0, 1}) {
        const auto source = open_observation(groups[day]);
        CHECK(source->header().start.mjd == 60000 + day);
        CHECK(reference::unpack(*source) == values);
    }
    CHECK_THAT(error_of([&] { reference::unpack(*open_observation(all)); }), ContainsSubstring("another header"));
}

TEST_CASE("A later SIGPROC header is never read as data, wherever it lies") {
    spdlog::set_level(spdlog::level::off);
    const Scratch scratch;
    const int channels = GENERATE(1, 16);
    const std::string header = sigproc({{"nchans", little(channels)}});
    for (std::size_t bytes = 240; bytes < 280; ++bytes) {
        // With a whole spectrum at the end, nothing but the header itself shows it.
        const std::string rest(256 + (16 - header.size() % 16) % 16, 1);
        const auto source = open(scratch.write("a", fmt::format("{0}{1}{0}{2}", header, std::string(bytes, 1), rest)));
        const auto read_in_blocks = [&] {
            for (std::int64_t at = 0; at + 8 <= source->header().samples; at += 8) reference::packed(*source, at, 8);
        };
        CHECK_THAT(error_of(read_in_blocks), ContainsSubstring(fmt::format("a#0-{} and", header.size() + bytes)));
    }
    spdlog::set_level(spdlog::level::info);
}

}  // namespace hd::test
