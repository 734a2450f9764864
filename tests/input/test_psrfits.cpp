#include <spdlog/spdlog.h>

#include <catch2/generators/catch_generators.hpp>
#include <future>
#include <numeric>

#include "tests/input/files.hpp"

namespace hd::test {
namespace {

using reference::unpack;
using Cards = std::map<std::string, std::string>;

std::string padded(std::string text, std::size_t multiple, char fill = ' ') {
    text.resize((text.size() + multiple - 1) / multiple * multiple, fill);
    return text;
}

/// `fixed` are the cards whose order FITS prescribes. A card with no value is left out.
std::string fits_header(std::vector<std::pair<std::string, std::string>> fixed, const Cards& cards) {
    fixed.insert(fixed.end(), cards.begin(), cards.end());
    std::string text;
    for (const auto& [key, value] : fixed) {
        if (!value.empty()) text += padded(padded(key, 8) + "= " + value, 80);
    }
    return padded(text + "END", 2880);
}

std::string table_header(std::size_t row_bytes, std::size_t rows, std::size_t columns, const Cards& cards) {
    return fits_header({{"XTENSION", "'BINTABLE'"},
                        {"BITPIX", "8"},
                        {"NAXIS", "2"},
                        {"NAXIS1", std::to_string(row_bytes)},
                        {"NAXIS2", std::to_string(rows)},
                        {"PCOUNT", "0"},
                        {"GCOUNT", "1"},
                        {"TFIELDS", std::to_string(columns)}},
                       cards);
}

/// A search-mode file, and the total intensity that it stands for.
struct Psrfits {
    static constexpr int channels = 6;
    static constexpr int row_samples = 12;
    static constexpr std::ptrdiff_t row_values = std::ptrdiff_t{channels} * row_samples;
    static constexpr double tsamp = 1e-3;

    int bits = 8;
    int products = 1;
    int summed = 1;
    char code = 'B';
    float raw_shift = 0;    ///< added to unsigned levels before they are stored
    float value_shift = 0;  ///< what ZERO_OFF and TZERO add to a stored value
    bool short_scales = false;
    bool timed = true;
    bool high_bits_first = true;
    std::vector<int> rows{0, 1, 2};  ///< their numbers in the observation
    std::map<int, double> late_s{};  ///< by which OFFS_SUB is later, from each of these rows on
    double first_mhz = 1400.05;
    Cards primary{};
    Cards subint{};

    static float scale(int row, int i) { return static_cast<float>(1 + row + i); }
    static float offset(int row, int i) { return static_cast<float>(10 * row - i); }
    static float weight(int row, int c) { return c == row % channels ? 0 : 0.5F; }
    [[nodiscard]] double freq(int c) const { return first_mhz - c * 0.1; }

    [[nodiscard]] std::vector<float> raw(int row) const {
        auto values = levels(row_values * products, bits, row + 1);
        for (float& value : values) value += raw_shift;
        return values;
    }

    [[nodiscard]] std::vector<float> total(const std::vector<int>& present) const {
        std::vector<float> all((present.back() + 1 - present.front()) * row_values);
        for (const int row : present) {
            const auto values = raw(row);
            for (int i = 0; i < row_values; ++i) {
                const int c = i % channels;
                for (int p = 0; p < summed; ++p) {
                    const int k = short_scales ? c : p * channels + c;
                    const float value = values[(i / channels * products + p) * channels + c] + value_shift;
                    all[(row - present.front()) * row_values + i] +=
                        (value * scale(row, k) + offset(row, k)) * weight(row, c);
                }
            }
        }
        return all;
    }

    [[nodiscard]] std::string bytes() const {
        const int scales = short_scales ? channels : products * channels;
        std::string data;
        for (const int row : rows) {
            const auto next = late_s.upper_bound(row);
            const double late = next == late_s.begin() ? 0 : std::prev(next)->second;
            data += "abc" + big(timed ? (row + 0.5) * row_samples * tsamp + late : 0.0);
            for (int c = 0; c < channels; ++c) data += big(static_cast<float>(freq(c)));
            for (int c = 0; c < channels; ++c) data += big(weight(row, c));
            for (int i = 0; i < scales; ++i) data += big(offset(row, i));
            for (int i = 0; i < scales; ++i) data += big(static_cast<double>(scale(row, i)));
            data += pack(raw(row), bits, bits > 8 ? code != 'B' : high_bits_first);
        }
        const int element_bits = std::map<char, int>{{'X', 1}, {'B', 8}, {'I', 16}, {'E', 32}}[code];
        const auto form = [](auto count, char type) { return "'" + std::to_string(count) + type + "'"; };
        Cards table = subint;
        table.insert({{"EXTNAME", "'SUBINT'"},
                      {"NCHAN", std::to_string(channels)},
                      {"NPOL", std::to_string(products)},
                      {"NBITS", std::to_string(bits)},
                      {"NSBLK", std::to_string(row_samples)},
                      {"TBIN", "1.0D-3"},
                      {"NSUBOFFS", std::to_string(rows.front()) + ".0"},
                      {"ZERO_OFF", "'*'"},
                      {"TTYPE1", "'NOTE'"},
                      {"TFORM1", "'3A'"},
                      {"TTYPE2", "'OFFS_SUB'"},
                      {"TFORM2", "'1D'"},
                      {"TTYPE3", "'DAT_FREQ'"},
                      {"TFORM3", form(channels, 'E')},
                      {"TTYPE4", "'DAT_WTS'"},
                      {"TFORM4", form(channels, 'E')},
                      {"TTYPE5", "'DAT_OFFS'"},
                      {"TFORM5", form(scales, 'E')},
                      {"TTYPE6", "'DAT_SCL'"},
                      {"TFORM6", form(scales, 'D')},
                      {"TTYPE7", "'DATA'"},
                      {"TFORM7", form(row_values * products * bits / element_bits, code)}});
        Cards main = primary;
        main.insert({{"OBS_MODE", "'SEARCH'"},
                     {"STT_IMJD", "60000"},
                     {"STT_SMJD", "100"},
                     {"STT_OFFS", "0.25"},
                     {"SRC_NAME", "'Crab'"},
                     {"RA", "'05:30:00.0'"},
                     {"DEC", "'-00:30:00'"},
                     {"IBEAM", "'3'"}});
        return fits_header({{"SIMPLE", "T"}, {"BITPIX", "8"}, {"NAXIS", "0"}}, main) +
               table_header(1, 1, 1, {{"EXTNAME", "'HISTORY'"}, {"TFORM1", "'1A'"}}) + padded("h", 2880) +
               table_header(data.size() / rows.size(), rows.size(), 7, table) + padded(data, 2880, 0);
    }

    [[nodiscard]] bool reads_right() const {
        const Scratch scratch;
        return unpack(*open(scratch.write("a[1].fits+2", bytes()))) == total(rows);
    }
};

}  // namespace

TEST_CASE("PSRFITS at every depth and in every polarisation form") {
    const int bits = GENERATE(1, 2, 4, 8, 16, 32);
    const auto [products, summed, order] = GENERATE(table<int, int, std::string>({{1, 1, "'AA+BB'"},
                                                                                  {2, 2, "'AABB'"},
                                                                                  {2, 2, "'AA+BB'"},
                                                                                  {4, 2, "'AABBCRCI'"},
                                                                                  {4, 2, "'LLRRCRCI'"},
                                                                                  {4, 1, "'IQUV'"}}));
    const bool short_scales = GENERATE(false, true);
    CAPTURE(bits, order, short_scales);
    CHECK(Psrfits{.bits = bits,
                  .products = products,
                  .summed = summed,
                  .raw_shift = bits == 16 ? -32768.0F : 0,
                  .short_scales = short_scales,
                  .subint = {{"POL_TYPE", order}}}
              .reads_right());
}

TEST_CASE("PSRFITS dialects") {
    CHECK(Psrfits{.bits = 1, .code = 'X'}.reads_right());
    CHECK(Psrfits{.bits = 1, .high_bits_first = false, .primary = {{"BACKEND", "'FB_1BIT'"}, {"OBS_MODE", "'SRCH'"}}}
              .reads_right());
    CHECK(Psrfits{.bits = 4, .value_shift = -7.5, .subint = {{"ZERO_OFF", "7.5"}}}.reads_right());
    CHECK(Psrfits{.bits = 2, .value_shift = -1.5, .subint = {{"ZERO_OFF", "-1.5"}}}.reads_right());
    CHECK(Psrfits{.raw_shift = -128, .subint = {{"SIGNINT", "1"}}}.reads_right());
    CHECK(Psrfits{.value_shift = -128, .subint = {{"SIGNINT", "1"}, {"TZERO7", "-128"}}}.reads_right());
    CHECK(Psrfits{.bits = 16, .code = 'I', .raw_shift = -32768}.reads_right());
    CHECK(Psrfits{.bits = 16, .code = 'I', .raw_shift = -32768, .value_shift = 32768, .subint = {{"TZERO7", "32768"}}}
              .reads_right());
    CHECK(Psrfits{.bits = 16, .value_shift = -32767.5, .subint = {{"ZERO_OFF", "32767.5"}}}.reads_right());
    CHECK(Psrfits{.bits = 16}.reads_right());
    CHECK(Psrfits{.bits = 32, .code = 'E', .raw_shift = -40000.5}.reads_right());
}

TEST_CASE("A PSRFITS header's fields") {
    const Scratch scratch;
    const bool timed = GENERATE(true, false);
    const auto source =
        open(scratch.write("a", Psrfits{.timed = timed, .rows = {10, 11}, .subint = {{"NSTOT", "17"}}}.bytes()));
    const Header& header = source->header();
    CHECK(header.format == "psrfits");
    CHECK(header.source_name == "Crab");
    CHECK(header.beam == 3);
    CHECK(header.ra_deg == 82.5);
    CHECK(header.dec_deg == -0.5);
    CHECK(header.start.mjd == 60000);
    CHECK(near(header.start.seconds, 100.37, 1e-9));
    CHECK(header.samples == 17);
    CHECK(near(header.channel_mhz, 0.1, 3e-5));
    for (int c = 1; c < Psrfits::channels; ++c)
        CHECK(near(header.freq_mhz[c - 1] - header.freq_mhz[c], header.channel_mhz, 1e-9));
    for (const std::string stale : {"5", "9999", "'*'"}) {
        CHECK(open(scratch.write("a", Psrfits{.subint = {{"NSTOT", stale}}}.bytes()))->header().samples == 36);
    }
}

TEST_CASE("When a PSRFITS file begins") {
    const Scratch scratch;
    const auto start = [&](const Psrfits& file) {
        return open(scratch.write("a", file.bytes()))->header().start.seconds - 100.25;
    };
    CHECK(near(start({.primary = {{"BE_DELAY", "0.002"}}}), 0.002, 1e-9));
    CHECK(near(start({.primary = {{"BE_DELAY", "'*'"}}}), 0, 1e-9));
    CHECK(near(start({.subint = {{"NSUBOFFS", "3"}}}), 0.036, 1e-9));
    CHECK(near(start({.rows = {5, 6}, .subint = {{"NSUBOFFS", "3"}}}), 0.060, 1e-9));
    // The column of times, renamed, holds the index.
    const auto indexed = [](double index) {
        return Psrfits{.rows = {0}, .late_s = {{0, index - 0.006}}, .subint = {{"TTYPE2", "'INDEXVAL'"}}};
    };
    CHECK(near(start(indexed(1)), 0, 1e-9));
    CHECK(near(start(indexed(11)), 0.12, 1e-9));
    CHECK(open(scratch.write("a", Psrfits{.primary = {{"CHAN_DM", "56.7"}}}.bytes()))->header().coherent_dm == 56.7);
    const Paths anew{scratch.write("a", Psrfits{}.bytes()),
                     scratch.write("b", Psrfits{.rows = {3, 4}, .late_s = {{0, -0.036}}}.bytes())};
    CHECK(unpack(*open_observation(anew)) == Psrfits{}.total({0, 1, 2, 3, 4}));
}

TEST_CASE("After a gap of any length, PSRFITS rows are in their place") {
    const int bits = GENERATE(2, 8);
    const int gap = GENERATE(1, 5, 11, 17, 1000);
    CAPTURE(bits, gap);
    const std::vector rows{0, 1, 2, 3, 4, 5};
    Psrfits file{
        .bits = bits, .products = 2, .summed = 2, .rows = rows, .late_s = {{4, (gap + 0.13) * Psrfits::tsamp}}};
    auto expected = file.total(rows);
    expected.insert(expected.begin() + 4 * Psrfits::row_values, std::size_t{Psrfits::channels} * gap, 0);
    const Scratch scratch;
    const auto source = open(scratch.write("a", file.bytes()));
    CHECK(unpack(*source) == expected);
    CHECK(std::ranges::equal(unpack(*source, 56, 9), std::span(expected).subspan(336, 54)));
    file.rows = {0, 1, 2, 3};
    const auto first = scratch.write("a", file.bytes());
    file.rows = {4, 5};
    CHECK(unpack(*open_observation(Paths{first, scratch.write("b", file.bytes())})) == expected);
}

TEST_CASE("Jitter in OFFS_SUB is no gap") {
    Psrfits file{.rows = {}};
    std::mt19937 random(1);
    for (int row = 0; row < 60; row += row == 30 ? 2 : 1) {
        file.rows.push_back(row);
        file.late_s[row] = std::uniform_real_distribution(-0.7e-3, 0.7e-3)(random);
    }
    CHECK(file.reads_right());
}

TEST_CASE("PSRFITS sub-bands keep their own scales") {
    const Scratch scratch;
    const Psrfits high{.products = 2, .summed = 2};
    const Psrfits low{.products = 2, .summed = 2, .rows = {0, 2}, .first_mhz = 1399.45};
    const Paths files{scratch.write("a", high.bytes()), scratch.write("b", low.bytes())};
    CHECK(group_observations(files) == std::vector<Paths>{files});
    const std::array bands{high.total(high.rows), low.total(low.rows)};
    std::vector<float> expected;
    for (std::size_t at = 0; at < bands[0].size(); at += Psrfits::channels) {
        for (const auto& band : bands) std::copy_n(&band[at], Psrfits::channels, std::back_inserter(expected));
    }
    CHECK(unpack(*open_observation(files)) == expected);
}

TEST_CASE("Dropped PSRFITS rows read as nothing, in their place") {
    std::mt19937 random(GENERATE(1U, 2U, 3U, 4U, 5U, 6U));
    Psrfits file{.bits = 2, .rows = {}};
    for (int row = 0; row < 40; row += random() % 3 == 0 ? 3 : 1) file.rows.push_back(row);
    CHECK(file.reads_right());
}

TEST_CASE("A split PSRFITS observation is one, read by many threads") {
    const Scratch scratch;
    Paths parts;
    std::vector<int> rows;
    for (int i = 0; i < 40; ++i) {
        if (i == 7) continue;
        rows.insert(rows.end(), {2 * i, 2 * i + 1});
        parts.push_back(scratch.write(std::to_string(i), Psrfits{.rows = {2 * i, 2 * i + 1}}.bytes()));
    }
    const Paths named(parts.rbegin(), parts.rend());
    CHECK(group_observations(named) == std::vector<Paths>{parts});
    const auto source = open_observation(named);
    std::vector<std::future<std::vector<float>>> reads(4);
    for (auto& read : reads) read = std::async(std::launch::async, [&] { return unpack(*source); });
    const auto expected = Psrfits{}.total(rows);
    for (auto& read : reads) CHECK(read.get() == expected);
    CHECK(std::ranges::equal(unpack(*source, 32, 5), std::span(expected).subspan(192, 30)));
}

TEST_CASE("Which PSRFITS files belong together") {
    const Scratch scratch;
    const auto first = scratch.write("M01_0001.fits", Psrfits{}.bytes());
    const auto groups_with = [&](const Psrfits& other) {
        return group_observations(Paths{first, scratch.write("b", other.bytes())}).size();
    };
    CHECK(groups_with({.rows = {3, 4}}) == 1);
    CHECK(groups_with({.primary = {{"STT_OFFS", "0.286"}}}) == 1);
    CHECK(groups_with({.primary = {{"STT_SMJD", "106"}}}) == 2);
    CHECK(groups_with({.rows = {3, 4}, .primary = {{"IBEAM", "4"}}}) == 2);
    CHECK(groups_with({.bits = 4, .rows = {3, 4}}) == 2);
    CHECK(groups_with({}) == 2);

    const std::string later = Psrfits{.rows = {3, 4}}.bytes();
    const Paths beams{scratch.write("M02_0002.fits", later), first, scratch.write("M01_0002.fits", later),
                      scratch.write("M02_0001.fits", Psrfits{}.bytes())};
    CHECK(group_observations(beams) == std::vector<Paths>{{beams[3], beams[0]}, {first, beams[2]}});
}

TEST_CASE("A PSRFITS file of more than 2^32 bytes") {
    const Scratch scratch;
    const std::size_t rows = 30'000'000;
    const std::size_t row_bytes = 11 + 20 * Psrfits::channels + Psrfits::row_values;
    const Psrfits model{.timed = false, .rows = {0}};
    const std::string small = model.bytes();
    const std::size_t start = small.size() - 2880;
    std::string bytes = small;
    bytes.replace(bytes.rfind("NAXIS2") + 10, 8, std::to_string(rows));
    const auto file = scratch.write("a", bytes);
    std::filesystem::resize_file(file, start + (rows - 1) * row_bytes);
    std::ofstream(file, std::ios::app) << small.substr(start, row_bytes);
    const auto source = open(file);
    CHECK(source->header().samples == 360'000'000);
    CHECK(unpack(*source, 359'999'988, 12) == model.total({0}));
}

TEST_CASE("PSRFITS files that cannot be searched are refused by name") {
    const std::string whole = Psrfits{}.bytes();
    const std::vector<std::pair<std::string, std::string>> cases{
        {Psrfits{.primary = {{"OBS_MODE", "'PSR'"}}}.bytes(), "folded"},
        {Psrfits{.primary = {{"OBS_MODE", ""}}}.bytes(), "not search-mode"},
        {Psrfits{.primary = {{"STT_IMJD", "'*'"}}}.bytes(), "STT_IMJD"},
        {Psrfits{.subint = {{"NCHAN", "1000000000"}}}.bytes(), "1000000000 channels"},
        {Psrfits{.subint = {{"NSBLK", "24"}}}.bytes(), "DATA is 72B"},
        {Psrfits{.subint = {{"TBIN", "-1"}}}.bytes(), "sample time"},
        {Psrfits{.subint = {{"TBIN", "0.0008"}}}.bytes(), "no multiple"},
        {Psrfits{.subint = {{"TTYPE3", "'OTHER'"}}}.bytes(), "DAT_FREQ"},
        {Psrfits{.subint = {{"TFORM4", "'6J'"}}}.bytes(), "DAT_WTS"},
        {Psrfits{.rows = {0, 1, 1}}.bytes(), "steps back"},
        {Psrfits{.rows = {0, 90'000'000}}.bytes(), "missing"},
        {std::string(whole).replace(whole.rfind("TFIELDS") + 10, 8, "20000000"), "its TFIELDS card"},
        {std::string(whole).replace(whole.rfind("NAXIS1") + 10, 1, "?"), "its NAXIS1 card"},
        {whole + whole, "a second FITS file"},
        {whole.substr(0, 1000), "cut short"},
        {whole.substr(0, 9000), "cut short"},
        {whole.substr(0, whole.size() - 2800), "cut short"}};
    for (const auto& [bytes, cause] : cases) CHECK_THAT(refusal(bytes), ContainsSubstring(cause));

    const Scratch scratch;
    const auto swapped = scratch.write("a", Psrfits{.rows = {0, 2, 1, 3}}.bytes());
    CHECK_THAT(error_of([&] { unpack(*open(swapped)); }), ContainsSubstring("steps back"));
    CHECK(unpack(*open(scratch.write("b", whole.substr(0, whole.size() - 2400)))) == Psrfits{}.total({0, 1}));
}

TEST_CASE("Damaged PSRFITS files are read or refused") {
    spdlog::set_level(spdlog::level::off);
    const std::string bytes = Psrfits{.products = 4}.bytes();
    mutate_data_file(bytes, bytes.size(), 1000);
    spdlog::set_level(spdlog::level::info);
}

TEST_CASE("Real ASKAP files") {
    const auto filterbank = open(real_file("your/28.fil"));
    const auto fits = open(real_file("your/28.fits"));
    const auto other = open(real_file("your/29.fil"));
    for (const Header& header : {filterbank->header(), fits->header(), other->header()}) {
        CHECK(header.channels() == 336);
        CHECK(header.freq_mhz.front() == 1465);
        CHECK(header.freq_mhz.back() == 1130);
        CHECK(header.tsamp == 1.26646875e-3);
        CHECK(header.start.mjd == 58682);
        CHECK(near(header.start.seconds, 53595.363776, 2e-6));
    }
    CHECK(filterbank->header().samples == 5120);
    CHECK(other->header().samples == 5120);
    CHECK(other->packing() == Packing{});
    auto expected = unpack(*filterbank);
    expected.resize(std::size_t{5523} * 336);
    CHECK((unpack(*fits) == expected));
}

TEST_CASE("Real PSRFITS files of four products") {
    const auto stokes = open(real_file("your/test_4pol.fits"));
    CHECK(stokes->header().samples == 200);
    CHECK(stokes->header().freq_mhz.back() == 981.5625);
    const auto total = unpack(*stokes);
    CHECK(near(std::accumulate(total.begin(), total.end(), 0.0) / (200 * 512), 18.269, 1e-3));

    const auto parkes = open(real_file("sigpyproc3/parkes_4bit.sf"));
    CHECK(parkes->header().samples == 2048);
    CHECK(parkes->header().freq_mhz.back() == 708);
    CHECK(parkes->header().channel_mhz == 8);
    const auto first = unpack(*parkes, 0, 1);
    CHECK((near(first[0], 381616, 1) && near(first[1], 586630, 1) && near(first[2], 684803, 1)));
}

TEST_CASE("Real filterbanks of few bits") {
    const auto [bits, begins] = GENERATE(table<int, std::vector<float>>(
        {{8, {113, 136, 142, 92}}, {4, {7, 8, 8, 5}}, {2, {1, 2, 2, 0}}, {1, {0, 1, 1, 0}}}));
    const auto source = open(real_file("sigpyproc3/parkes_" + std::to_string(bits) + "bit.fil"));
    CHECK(source->header().samples == 512);
    CHECK(source->header().freq_mhz.back() == 706);
    auto first = unpack(*source, 0, 1);
    first.resize(4);
    CHECK(first == begins);
}

TEST_CASE("Real spectra in few bits are read alike in either order") {
    const int bits = GENERATE(2, 4);
    auto values = unpack(*open(real_file("your/28.fil")));
    const auto top = static_cast<float>((1 << bits) - 1);
    for (float& value : values) value = std::clamp(std::round(top / 2 + (value - 128) * top / 64), 0.0F, top);
    const Scratch scratch;
    const std::string header = sigproc({{"nbits", little(bits)}, {"nchans", little(336)}});
    for (const bool high_first : {false, true})
        CHECK((unpack(*open(scratch.write("a", header + pack(values, bits, high_first)))) == values));
}

TEST_CASE("A synthetic pulsar from another program") {
    const auto source = open(real_file("sigpyproc3/tutorial.fil"));
    CHECK(source->header().samples == 187520);
    CHECK(source->header().channels() == 64);
    CHECK(std::ranges::all_of(unpack(*source, 100000, 1000), [](float value) { return value == 1 || value == 2; }));
}

}  // namespace hd::test
