// However the data are packed, cut or shared out, the candidates are the same; and real files give theirs.

#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <cstring>

#include "hd/device.hpp"
#include "hd/error.hpp"
#include "hd/input.hpp"
#include "tests/input/files.hpp"
#include "tests/search/searching.hpp"
#include "tests/support/unpack.hpp"

using namespace hd;
using namespace hd::test;
using Catch::Matchers::ContainsSubstring;

namespace {

std::unique_ptr<Source> open_real(const std::string& name) { return open_observation(std::array{real_file(name)}); }

}  // namespace

SEARCH_TEST("the candidates and masks are the same for any block size and number of threads") {
    const auto source = simulate(busy_sky());
    const Found usual = search(*source, to_dm(1000));
    REQUIRE(usual.accepted.size() == 5);
    REQUIRE(usual.masks.size() > 20);
    for (const auto& [block, threads] : {std::pair(1, 1), {777, 2}, {5000, 1}, {1 << 20, 3}}) {
        Settings settings = to_dm(1000);
        settings.block_samples = block;
        settings.threads = threads;
        CAPTURE(block, threads);
        CHECK(search(*source, settings).fingerprint() == usual.fingerprint());
    }
}

TEST_CASE("the GPU gives exactly what the CPU gives, also when its memory is short", "[gpu]") {
    gpu_or_skip();
    const auto source = simulate(busy_sky());
    Settings settings = to_dm(1000);
    const std::string expected = search_on("cpu", *source, settings).fingerprint();
    CHECK(search_on("cuda", *source, settings).fingerprint() == expected);
    settings.gpu_memory = 0.2;
    CHECK(search_on("cuda", *source, settings).fingerprint() == expected);
    settings.gpu_memory = 0.13;
    CHECK_THROWS_WITH(search_on("cuda", *source, settings), ContainsSubstring("Too little memory"));
    const Found fallback = search_on("auto", *source, settings);
    CHECK_THAT(fallback.summary.device, ContainsSubstring("cpu"));
    CHECK(fallback.fingerprint() == expected);
}

TEST_CASE("a GPU that is asked for and is not there is an error, not an empty result") {
    CHECK_THROWS_AS(search_on("cuda:99", *simulate(l_band(0.1)), to_dm(100)), DeviceError);
}

TEST_CASE("a searcher that is used again gives what a new one gives, also after a failure") {
    Settings settings = to_dm(1000);
    settings.block_samples = 4096;
    Searcher searcher(settings);
    const auto first = simulate(busy_sky());
    const Altered failing(first->header(), first->packing(),
                          [&](std::int64_t from, std::int64_t count, std::byte* out) {
                              if (from > 40000) throw InputError("The disk has gone.");
                              first->read(from, count, out);
                          });
    CHECK_THROWS_WITH(search(searcher, failing), "The disk has gone.");
    Simulation other_band = l_band(3, {{.time_s = 1, .dm = 200}});
    other_band.fch1 = 1700;
    for (const Simulation& next : {busy_sky(), l_band(5, {{.time_s = 0.1, .dm = 100}}, 2), other_band, l_band(40)}) {
        const auto source = simulate(next);
        CHECK(search(searcher, *source).fingerprint() == search_on("cpu", *source, settings).fingerprint());
    }
}

SEARCH_TEST("ascending channels and separate polarisations give the candidates of the descending sum") {
    const auto plain = simulate(busy_sky());
    Header header = plain->header();
    std::ranges::reverse(header.freq_mhz);
    const Altered turned(header, {.products = 4, .summed = 2},
                         [&](std::int64_t first, std::int64_t count, std::byte* out) {
                             const std::vector<std::byte> sums = reference::packed(*plain, first, count);
                             for (std::int64_t i = 0; i < count * 256; ++i) {
                                 std::byte* at = out + i / 256 * 1024 + 255 - i % 256;
                                 const auto sum = std::to_integer<int>(sums[i]);
                                 at[0] = static_cast<std::byte>(sum / 3);
                                 at[256] = static_cast<std::byte>(sum - sum / 3);
                                 at[512] = at[768] = static_cast<std::byte>(i);
                             }
                         });
    const Found expected = search(*plain, to_dm(1000));
    const Found found = search(turned, to_dm(1000));
    REQUIRE(found.accepted.size() == expected.accepted.size());
    for (std::size_t i = 0; i < found.accepted.size(); ++i) {
        CHECK(std::abs(found.accepted[i].snr / expected.accepted[i].snr - 1) < 0.015);
        CHECK(std::abs(found.accepted[i].dm - expected.accepted[i].dm) < expected.accepted[i].dm_error + 0.01);
    }
}

SEARCH_TEST("times are right beyond 2^32 samples") {
    constexpr std::int64_t skipped = std::int64_t{5} << 30;
    const Pulse pulse{.time_s = 2, .dm = 300, .snr = 40};
    const auto last = simulate(l_band(4, {pulse}));
    Header header = last->header();
    header.samples += skipped;
    const Altered long_file(header, last->packing(), [&](std::int64_t first, std::int64_t count, std::byte* out) {
        last->read(first - skipped, count, out);
    });
    Settings settings = to_dm(1000);
    settings.start = skipped * header.tsamp;
    const Found found = search(long_file, settings);
    REQUIRE(found.accepted.size() == 1);
    CHECK(std::abs(found.accepted[0].time_s - settings.start - search(*last, to_dm(1000)).the(pulse).time_s) < 1e-8);
}

SEARCH_TEST("a search goes on through sample 2^32, in the memory of a short one") {
    constexpr std::int64_t skipped = (std::int64_t{1} << 32) - 24576;
    const Simulation sky = busy_sky();
    const auto near = simulate(sky);
    Header header = near->header();
    header.samples += skipped;
    const Altered long_file(header, near->packing(), [&](std::int64_t first, std::int64_t count, std::byte* out) {
        near->read(first - skipped, count, out);
    });
    Settings settings = to_dm(1000);
    settings.start = skipped * header.tsamp;
    const Found found = search(long_file, settings);
    CHECK(found.accepted.size() == sky.pulses.size());
    for (Pulse pulse : sky.pulses) {
        pulse.time_s += settings.start;
        CHECK(found.count(pulse) == 1);
    }
    settings.start = 0;
    settings.device = "cpu";
    const std::int64_t bytes_for_long = forecast(header, near->packing(), settings).device_bytes;
    header.samples /= 100;
    CHECK(forecast(header, near->packing(), settings).device_bytes == bytes_for_long);
}

SEARCH_TEST("FRB 180417 is the one candidate of each of its files") {
    const auto [name, least_snr, most_snr] = GENERATE(table<std::string, float, float>(
        {{"your/28.fil", 15.5F, 17.7F}, {"your/28.fits", 15.5F, 17.7F}, {"your/29.fil", 18.8F, 21.4F}}));
    const Found found = search(*open_real(name), Settings());
    INFO(name << "\n" << found.text());
    REQUIRE(found.accepted.size() == 1);
    CHECK(std::abs(found.accepted[0].time_s - 2.0295) < 0.0015);
    CHECK(std::abs(found.accepted[0].dm - 475) < 1);
    CHECK(found.accepted[0].snr_boxcar > least_snr);
    CHECK(found.accepted[0].snr_boxcar < most_snr);
    CHECK(std::abs(found.summary.seconds_searched - 6.484) < 0.01);
}

SEARCH_TEST("the faint, barely dispersed pulses of a pulsar are not sifted away") {
    const Found found = search(*open_real("sigpyproc3/tutorial.fil"), Settings());
    INFO(found.text());
    CHECK(found.accepted.size() > 50);  // the median of its 240 pulses has S/N 6.6, so about a quarter reach 7
    CHECK(10 * std::ranges::count(found.rejected, "zero-dm", &Candidate::reason) < std::ssize(found.accepted));
    for (const Candidate& candidate : found.accepted)
        CHECK(std::abs(std::remainder(candidate.time_s - 0.125, 0.25)) < 0.02);
}

namespace {

/// Searches real data with a pulse added, in units of each channel's white noise.
Found search_with(const Source& source, const Pulse& pulse) {
    const Header& header = source.header();
    const int channels = header.channels();
    std::vector<float> values = reference::unpack(source);
    Simulation model{.channels = channels,
                     .fch1 = header.freq_mhz[0],
                     .foff = header.freq_mhz[1] - header.freq_mhz[0],
                     .tsamp = header.tsamp,
                     .seconds = header.seconds(),
                     .bits = 32};
    const std::vector<float> without = reference::unpack(*simulate(model));
    model.pulses = {pulse};
    const std::vector<float> with = reference::unpack(*simulate(model));
    for (int c = 0; c < channels; ++c) {
        double squares = 0;
        for (std::size_t i = channels + c; i < values.size(); i += channels)
            squares += std::pow(values[i] - values[i - channels], 2);
        const auto sigma = static_cast<float>(std::sqrt(squares / 2 / static_cast<double>(header.samples)));
        for (std::size_t i = c; i < values.size(); i += channels) values[i] += sigma * (with[i] - without[i]);
    }
    return search(*memory_source(header, {.bits = 32, .kind = SampleKind::floating}, std::as_bytes(std::span(values))),
                  Settings());
}

}  // namespace

SEARCH_TEST("wide pulses are found among the swells of real noise") {
    const auto source = open_real("whole/parkes_8bit_1.fil");
    int found = 0;
    for (int k = 0; k < 4; ++k) {
        const Pulse pulse{.time_s = 0.29 + 0.21 * k, .dm = 114.0 - 9 * k, .fwhm_s = 0.02, .snr = 15};
        found += search_with(*source, pulse).count(pulse);
    }
    CHECK(found >= 3);
}

SEARCH_TEST("real red noise and interference give no flood, and a pulse added to them is found") {
    const std::string name =
        GENERATE("parkes_8bit.fil", "parkes_4bit.fil", "parkes_2bit.fil", "parkes_1bit.fil", "parkes_4bit.sf");
    const auto source = open_real("sigpyproc3/" + name);
    const Found plain = search(*source, Settings());
    INFO(name << "\n" << plain.text());
    CHECK(plain.accepted.size() <= 1);

    const Pulse pulse{.time_s = 0.03, .dm = 20, .fwhm_s = 1.5e-3, .snr = 30};
    const Found found = search_with(*source, pulse);
    CHECK(found.the(pulse).snr > 18);
    CHECK(found.accepted.size() <= 2);
}

SEARCH_TEST("a swell of a real baseline is no candidate") {
    const Found found = search(*open_real("whole/parkes_4bit.sf"), Settings());
    INFO(found.text());
    CHECK(std::ranges::count_if(found.accepted, [](const Candidate& c) { return std::abs(c.dm - 56.7) > 2; }) == 0);
}
