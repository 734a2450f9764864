// A stream that measures on the host gives exactly what its file gives.

#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <cmath>

#include "tests/search/searching.hpp"

using namespace hd;
using namespace hd::test;

namespace {

std::vector<Forecast::Split> splits_of(const Source& source, Settings settings) {
    Header header = source.header();
    header.samples = endless;
    settings.device = "cuda";
    settings.threads = 1;
    return forecast(header, source.packing(), settings).splits;
}

/// Returns the number of candidates that were accepted.
std::size_t check_like_file(Device device, const Source& source, Settings settings, double share_bytes = 0) {
    const Found file = search_on("cpu", source, settings);
    settings.device = device.is_cuda() ? "cuda" : "cpu";
    settings.threads = 1;
    Searcher searcher(settings);
    searcher.expect_stream(share_bytes);
    const Found live = search(searcher, *as_stream(source, true));
    REQUIRE(live.fingerprint() == file.fingerprint());
    for (std::size_t i = 0; i < file.accepted.size(); ++i)
        CHECK(live.accepted[i].cutout.recorded.values == file.accepted[i].cutout.recorded.values);
    return file.accepted.size();
}

}  // namespace

TEST_ON_EACH_DEVICE("with all levels on the host or only some, amid interference and lost data") {
    const auto source = simulate(busy_sky());
    const Settings settings = to_dm(1000);
    const auto share = static_cast<double>(splits_of(*source, settings).at(2).device_bytes);
    CHECK(check_like_file(device, *source, settings, GENERATE_COPY(0.0, share)) >= 5);
}

TEST_ON_EACH_DEVICE("on the host, for any bits, order and number of channels, and wherever the data begin and end") {
    const int bits = GENERATE(2, 4, 16, 32);
    Simulation sky = l_band(4.03, {{.time_s = 0.32, .dm = 30, .snr = 30},
                                   {.time_s = 1.5, .dm = 280, .fwhm_s = 0.012, .snr = 25},
                                   {.time_s = 2.5, .dm = 150, .fwhm_s = 0.003, .snr = 25},
                                   {.time_s = 3.9, .dm = 200, .snr = 40}});
    sky.bits = bits;
    sky.channels = 200;
    if (bits > 4) sky.fch1 = 1260, sky.foff = -sky.foff;
    alter(sky, [](std::int64_t t, int c, float& value) {
        if (c == 70 && t < 6000) value = 0;  // it comes to life late
        if (c % 50 == 3 && t % 3000 < 5) value = NAN;
    });
    Settings settings = to_dm(300);
    settings.start = 0.3;
    settings.zap = {"1400-1420MHz"};
    CAPTURE(bits);
    CHECK(check_like_file(device, *simulate(sky), settings) >= 4);
}

TEST_ON_EACH_DEVICE("on the host, for long sweeps and slow pulses, long after every delay line has wrapped") {
    Simulation sky{.channels = 128, .fch1 = 798, .foff = -3.125, .tsamp = 0.004, .seconds = 900};
    for (int i = 0; i < 12; ++i)
        sky.pulses.push_back(
            {.time_s = 20 + 70.0 * i, .dm = 590 - 30.0 * i, .fwhm_s = 0.002 * std::pow(1.8, i), .snr = 25});
    CHECK(check_like_file(device, *simulate(sky), to_dm(600)) >= 11);
}

TEST_ON_EACH_DEVICE("on the host, for any set-up, settings and share of the device") {
    const int seed = GENERATE(range(0, 6));
    auto between = [seed, count = 0](double low, double high) mutable {
        return low * std::pow(high / low, uniform(seed, 500 + count++));
    };
    Simulation sky{
        .channels = 8 * static_cast<int>(between(1, 40)), .fch1 = between(300, 2000), .tsamp = between(5e-5, 1e-2)};
    const double bandwidth = sky.fch1 * between(0.1, 0.5);
    sky.foff = -bandwidth / sky.channels;
    sky.seconds = between(3000, 40000) * sky.tsamp;
    sky.bits = std::array{1, 2, 4, 8, 16, 32}[seed % 6];
    sky.seed = seed;
    Settings settings = to_dm(between(0.01, 0.5) * sky.seconds / delay_per_dm(sky.fch1 - bandwidth, sky.fch1) + 5);
    for (int i = 0; i < 8; ++i) {
        sky.pulses.push_back({.time_s = sky.seconds * uniform(seed, i),
                              .dm = settings.dm_max * between(0.05, 1.1),
                              .fwhm_s = sky.tsamp * between(0.5, 300),
                              .snr = between(8, 200)});
    }
    alter(sky, [=](std::int64_t t, int c, float& value) {
        value += static_cast<float>(0.1 * std::sin(0.07 * static_cast<double>(t)));
        if (uniform(t / 300, c / 2 + seed) < 0.002) value += 3;
        if (uniform(t / 90, c / 16 + 1000) < 0.003 || uniform(t / 50, 2000 + seed) < 0.003) value = -8;
    });
    settings.clean = seed % 4 != 3;
    if (seed % 3 == 1) settings.start = 0.1 * sky.seconds;
    if (seed % 5 == 2) settings.dm_min = settings.dm_max / 2;
    if (seed % 7 == 3) settings.coherent_dm = settings.dm_max / 2;
    const auto source = simulate(sky);
    const std::vector<Forecast::Split> splits = splits_of(*source, settings);
    const auto share = static_cast<double>(splits[std::min<std::size_t>(seed % 9, splits.size() - 1)].device_bytes);
    CAPTURE(seed, sky.channels, sky.tsamp);
    check_like_file(device, *source, settings, seed % 2 == 0 ? 0 : share);
}

TEST_CASE("a beam that measures on the host needs a third of the GPU's memory or less") {
    const auto source = simulate({.channels = 4096, .fch1 = 1712, .foff = -856.0 / 4096, .tsamp = 306e-6});
    const std::vector<Forecast::Split> splits = splits_of(*source, to_dm(3000));
    CHECK(3 * splits.back().device_bytes < splits.front().device_bytes);
    CHECK(splits.back().device_bytes + splits.back().host_bytes < splits.front().device_bytes * 2 / 3);
}
