// SIGPROC and DADA files, and arrays.

#include <spdlog/sinks/ostream_sink.h>
#include <spdlog/spdlog.h>

#include <catch2/generators/catch_generators.hpp>
#include <numeric>
#include <sstream>

#include "pipeline/input/files/sigproc.hpp"
#include "tests/input/files.hpp"

namespace hd::test {
namespace {

using namespace std::string_literals;
using reference::unpack;

/// Keeps the log for itself while it lives.
class Log {
public:
    Log() { spdlog::default_logger()->sinks() = {std::make_shared<spdlog::sinks::ostream_sink_mt>(stream_)}; }
    Log(const Log&) = delete;
    Log& operator=(const Log&) = delete;
    ~Log() { spdlog::default_logger()->sinks().swap(before_); }
    [[nodiscard]] std::string text() const { return stream_.str(); }

private:
    std::ostringstream stream_;
    std::vector<spdlog::sink_ptr> before_ = spdlog::default_logger()->sinks();
};

std::vector<float> slice(const std::vector<float>& values, std::ptrdiff_t first, std::ptrdiff_t count) {
    return {values.begin() + first, values.begin() + first + count};
}

}  // namespace

TEST_CASE("SIGPROC data read right at any depth and channel count") {
    const int bits = GENERATE(1, 2, 4, 8, 16, 32);
    const std::ptrdiff_t channels = GENERATE(1, 13, 336);
    CAPTURE(bits, channels);
    const Scratch scratch;
    const auto values = levels(40 * channels, bits);
    const auto source = open(scratch.write(
        "a", sigproc({{"nbits", little(bits)}, {"nchans", little(static_cast<int>(channels))}}) + pack(values, bits)));
    CHECK(source->header().samples == 40);
    CHECK(unpack(*source) == values);
    CHECK(unpack(*source, 16, 7) == slice(values, 16 * channels, 7 * channels));
    CHECK_THROWS_AS(reference::packed(*source, 32, 9), InputError);
    CHECK_THROWS_AS(reference::packed(*source, 3, 1), InputError);
}

TEST_CASE("A SIGPROC header's fields") {
    const Scratch scratch;
    const auto header_of = [&](const std::string& bytes) {
        return open(scratch.write("a", bytes + std::string(48, 1)))->header();
    };
    const Header header = header_of(sigproc({{"source_name", sigproc_string("Vela")},
                                             {"rawdatafile", sigproc_string("")},
                                             {"telescope_id", little(4)},
                                             {"ibeam", little(7)},
                                             {"data_type", little(0)},
                                             {"nsamples", little(99)},
                                             {"src_raj", little(83520.6)},
                                             {"src_dej", little(-3000.0)},
                                             {"refdm", little(56.7)},
                                             {"refrm", little(-40.0)},
                                             {"foff", little(0.5)}}));
    CHECK(header.format == "sigproc");
    CHECK(header.source_name == "Vela");
    CHECK(header.telescope == "Parkes");
    CHECK(header.beam == 7);
    CHECK(header.removed_dm == 56.7);
    CHECK(header_of(input::format_sigproc(header, {})).removed_dm == 56.7);
    CHECK(near(header.ra_deg.value_or(0), 15 * (8 + 35 / 60.0 + 20.6 / 3600), 1e-9));
    CHECK(header.dec_deg == -0.5);
    CHECK(header.start.mjd == 60000);
    CHECK(header.start.seconds == 21600);
    CHECK(header.samples == 3);
    CHECK(header.freq_mhz.back() == 1507.5);
    CHECK(header.channel_mhz == 0.5);
    CHECK_FALSE(header_of(sigproc()).ra_deg);

    const Header series = header_of(sigproc({{"data_type", little(2)}, {"foff", ""}}));
    CHECK(series.channels() == 1);
    CHECK(series.samples == 48);

    // Long enough to outgrow the first read of the header.
    std::vector<double> freq;
    std::string table = sigproc_string("FREQUENCY_START");
    for (int c = 0; c < 384; ++c)
        table += sigproc_string("fchannel") + little(freq.emplace_back((c < 100 ? 900 : 2000) - 0.25 * c));
    const Header spliced =
        header_of(sigproc({{"nchans", little(384)}, {"nbits", little(1)}, {"fch1", ""}, {"foff", ""}},
                          table + sigproc_string("FREQUENCY_END")));
    CHECK(spliced.freq_mhz == freq);
    CHECK(spliced.channel_mhz == 0.25);
}

TEST_CASE("A SIGPROC header is parsed only once all of it has come") {
    const std::string bytes = sigproc({{"signed", "\1"}, {"source_name", sigproc_string("x")}});
    for (std::size_t size = 0; size < bytes.size(); ++size)
        REQUIRE_FALSE(input::parse_sigproc("stream", bytes.substr(0, size)));
    CHECK(input::parse_sigproc("stream", bytes + "data").value_or(input::SigprocHeader{}).size == std::ssize(bytes));
}

TEST_CASE("Signs are settled from the header and the data") {
    const Scratch scratch;
    const auto reads_back = [&](const std::string& key, const std::vector<float>& values, int bits = 8,
                                InputOptions options = {}) {
        return unpack(
                   *open(scratch.write("a", sigproc({{"signed", key}, {"nbits", little(bits)}}) + pack(values, bits)),
                         options)) == values;
    };
    for (const std::string& key : {"\1"s, "\0"s, ""s}) {
        CAPTURE(key);
        CHECK(reads_back(key, noise(16000, 0, 16)));
        CHECK(reads_back(key, noise(16000, 128, 16)));
        CHECK(reads_back(key, noise(16000, 200, 8)));
        auto saturating = noise(16000, 30, 4);
        for (std::size_t i = 0; i < saturating.size(); i += 7) saturating[i] = 255;
        CHECK(reads_back(key, saturating));
    }
    CHECK(reads_back("\xff", noise(160, -60, 8)));
    CHECK(reads_back("\xff", noise(1600, 0, 900), 16));
    CHECK(reads_back("\1", noise(1600, 32768, 900), 16));
    CHECK(reads_back("\1", noise(160, -60, 8), 8, {.signed_samples = true}));
    CHECK(reads_back("\xff", noise(160, 200, 8), 8, {.signed_samples = false}));
    auto late = noise(1 << 20, 0, 16);
    std::fill_n(late.begin(), 1 << 19, 0);
    CHECK(reads_back("\1", late));

    std::string integers;
    for (int i = 0; i < 32; ++i) integers += little(1000 + i);
    CHECK(unpack(*open(scratch.write("a", sigproc({{"nbits", little(32)}}) + integers)))[31] == 1031);
    const auto values = levels(64, 2);
    CHECK(unpack(*open(scratch.write("a", sigproc({{"nbits", little(2)}}) + pack(values, 2, true)),
                       {.high_bits_first = true})) == values);
}

TEST_CASE("The order of bits is settled from the bandpass, the noise or neighbours that vary together") {
    const int bits = GENERATE(2, 4);
    const std::string sign = GENERATE("level", "noise", "together", "none", "notches");
    CAPTURE(bits, sign);
    constexpr int channels = 256;
    const float top = static_cast<float>((1 << bits) - 1);
    std::mt19937 random(bits);
    std::normal_distribution<float> normal;
    std::vector<float> values;
    float before = 0;
    for (int i = 0; i < 2000 * channels; ++i) {
        const float own = normal(random);
        const float ripple = std::sin(static_cast<float>(i % channels) / 5);
        float x = own + (sign == "together" ? 0.1F * std::exchange(before, own) : 0);
        if (sign == "level") x += 0.7F * ripple;
        if (sign == "noise") x *= 1 + 0.6F * ripple;
        if (sign == "notches" && i % 16 == 0) x = -9;
        values.push_back(std::clamp(std::round(top / 2 + x * top / 5), 0.0F, top));
    }
    const Scratch scratch;
    const std::string header = sigproc({{"nbits", little(bits)}, {"nchans", little(channels)}});
    CHECK_FALSE(open(scratch.write("a", header + pack(values, bits)))->packing().big_endian);
    const auto swapped = scratch.write("a", header + pack(values, bits, true));
    CHECK(open(swapped)->packing().big_endian == (sign != "none" && sign != "notches"));
    CHECK_FALSE(open(swapped, {.high_bits_first = false})->packing().big_endian);
}

TEST_CASE("Several IFs make total intensity") {
    const Scratch scratch;
    const auto first_total = [&](const std::vector<float>& means, InputOptions options = {}) {
        std::string bytes = sigproc({{"nifs", little(static_cast<int>(means.size()))}});
        for (unsigned t = 0; t < 64; ++t) {
            for (const float mean : means) bytes += pack(noise(16, mean, t == 0 ? 1e-3F : 5, bytes.size()), 8);
        }
        return unpack(*open(scratch.write("a", bytes), options)).front();
    };
    CHECK(first_total({40, 50}) == 90);
    CHECK(first_total({40, 50, 128, 128}) == 90);
    CHECK(first_total({60, 128, 128, 128}) == 60);
    CHECK(first_total({60, 0, 0, 0}) == 60);
    const Log log;
    CHECK(first_total({90, 90, 90, 90}) == 180);
    CHECK_THAT(log.text(), ContainsSubstring("like levels"));
    CHECK(first_total({90, 90, 90, 90}, {.summed_products = 1}) == 90);
    CHECK_THROWS_AS(first_total({1, 2}, {.summed_products = 3}), ConfigError);
}

TEST_CASE("A last spectrum cut short is left out, with a line that says so") {
    const Scratch scratch;
    const Log log;
    const auto file = scratch.write("a", sigproc() + std::string(37, 9));
    const auto source = open(file);
    CHECK(source->header().samples == 2);
    CHECK_THAT(log.text(), ContainsSubstring("cut short; its 5 bytes"));
    std::filesystem::resize_file(file, sigproc().size() + 3);
    CHECK_THAT(error_of([&] { unpack(*source); }), ContainsSubstring("Has it changed?"));
}

TEST_CASE("More than 2^32 samples and bytes") {
    const Scratch scratch;
    const std::int64_t bytes = (std::int64_t{5} << 30) + 8;
    const std::string header =
        GENERATE(sigproc({{"nchans", little(2)}, {"nbits", little(4)}}), dada({{"NCHAN", "2"}, {"NBIT", "4"}}));
    const auto file = scratch.write("a", header);
    std::filesystem::resize_file(file, header.size() + bytes);
    std::ofstream(file, std::ios::app) << "\x21\x43";
    const auto source = open(file);
    CHECK(source->header().samples == bytes + 2);
    CHECK(unpack(*source, bytes - 1, 3) == std::vector<float>{0, 0, 1, 2, 3, 4});
}

TEST_CASE("What cannot be searched is refused by name") {
    const std::string data(64, 1);
    const std::vector<std::pair<std::string, std::string>> cases{
        {"", "empty file"},
        {"snr,dm\n7,50\n", "text, not data"},
        {"\x89HDF\r\n", "HDF5"},
        {"\x1f\x8b\x08", "compressed"},
        {data, "binary data"},
        {"BACKEND = 'GUPPI'" + std::string(63, ' ') + "BLOCSIZE= 1024", "voltages"},
        {big(12) + "HEADER_START", "big-endian"},
        {sigproc().substr(0, 50), "cut short"},
        {sigproc(), "no whole spectrum"},
        {sigproc({{"colour", little(1)}}) + data, "unknown key 'colour'"},
        {sigproc({{"source_name", little(1 << 30)}}) + data, "damaged"},
        {sigproc({{"data_type", little(3)}}) + data, "folded"},
        {sigproc({{"npuls", little(1L)}}) + data, "folded"},
        {sigproc({{"data_type", little(4)}}) + data, "Fourier"},
        {sigproc({{"nchans", little(2'000'000'000)}}) + data, "2000000000 channels"},
        {sigproc({{"nchans", little(0)}}) + data, "0 channels"},
        {sigproc({{"nifs", little(-1)}}) + data, "-1 polarisation"},
        {sigproc({{"nbits", little(12)}}) + data, "12 bits"},
        {sigproc({{"tsamp", ""}}) + data, "no 'tsamp'"},
        {sigproc({{"tsamp", little(0.0)}}) + data, "sample time"},
        {sigproc({{"tstart", little(HUGE_VAL)}}) + data, "start"},
        {sigproc({{"fch1", little(std::nan(""))}}) + data, "frequency"},
        {sigproc({{"fch1", little(20.0)}}) + data, "frequency"},
        {sigproc({{"foff", little(0.0)}}) + data, "channel width"},
        {sigproc({{"fchannel", little(1.0)}}) + data, "1 frequencies"},
        {dada({{"NDIM", "2"}}) + data, "voltages"},
        {dada({{"NCHAN", "1"}}) + data, "voltages"},
        {dada({{"STATE", "Nyquist"}}) + data, "voltages"},
        {dada({{"NPOL", "2"}}) + data, "TFP or TPF"},
        {dada({{"ORDER", "FT"}}) + data, "ORDER FT"},
        {dada({{"ORDER", "STF"}, {"NBEAM", "4"}}) + data, "ORDER STF"},
        {dada({{"TSAMP", ""}}) + data, "no TSAMP"},
        {dada({{"BW", "wide"}}) + data, "'wide'"},
        {dada({{"UTC_START", "2023-02-30-00:00:00"}}) + data, "UTC_START"},
        {dada({{"OBS_OFFSET", "-8"}}) + data, "OBS_OFFSET"},
        {dada({{"HDR_SIZE", "9000000000"}}) + data, "HDR_SIZE"},
        {dada().substr(0, 1000), "cut short"},
        {dada(), "no whole spectrum"}};
    for (const auto& [bytes, cause] : cases) CHECK_THAT(refusal(bytes), ContainsSubstring(cause));
    const Scratch scratch;
    CHECK_THAT(error_of([&] { open(scratch.root()); }), ContainsSubstring("folder"));
    CHECK_THAT(error_of([&] { open(scratch.root() / "none"); }), ContainsSubstring("No such file"));
    CHECK_THROWS_AS(open_observation({}), InputError);
}

TEST_CASE("DADA files read as their SIGPROC twins") {
    const int bits = GENERATE(2, 8, 16, 32);
    const Scratch scratch;
    const auto values = levels(640, bits);
    const auto source = open(scratch.write("a", dada({{"NBIT", std::to_string(bits)},
                                                      {"HDR_SIZE", "8192"},
                                                      {"SOURCE", "Crab"},
                                                      {bits == 8 ? "DEC" : "DECJ", "-00:30:00"},
                                                      {bits == 8 ? "RA" : "RAJ", "05:30:00"},
                                                      {"BEAM", "3"}}) +
                                                    pack(values, bits)));
    const Header& header = source->header();
    CHECK(unpack(*source) == values);
    CHECK(header.freq_mhz == open(scratch.write("b", sigproc() + std::string(16, 0)))->header().freq_mhz);
    CHECK(header.tsamp == 1e-3);
    CHECK(header.start.mjd == 60000);
    CHECK(header.start.seconds == 21600);
    CHECK(header.source_name == "Crab");
    CHECK(header.dec_deg == -0.5);
    CHECK(header.ra_deg == 82.5);
    CHECK(header.beam == 3);
}

TEST_CASE("A DADA file's start") {
    const Scratch scratch;
    const auto start = [&](const std::map<std::string, std::string>& keys) {
        return open(scratch.write("a", dada(keys) + std::string(64, 1)))->header().start.seconds - 21600;
    };
    CHECK(start({{"UTC_START", "2023-02-25-06:00:01.5"}}) == 1.5);
    CHECK(start({{"PICOSECONDS", "250000000000"}}) == 0.25);
    CHECK(near(start({{"MJD_START", "60000.250005787037037"}}), 0.5, 1e-6));
    CHECK(start({{"MJD_START", "60000.25001"}}) == 0);
    CHECK(start({{"MJD_START", "60000.5"}, {"UTC_START", ""}}) == 21600);
    CHECK(near(start({{"OBS_OFFSET", "80000000000"}}), 5e6, 1e-7));
    CHECK(near(start({{"OBS_OFFSET", "20"}}), 2e-3, 1e-9));
}

TEST_CASE("DADA polarisations in either order") {
    const int bits = GENERATE(8, 16, 32);
    const Scratch scratch;
    std::vector<float> values(128);
    std::iota(values.begin(), values.end(), 0.0F);
    const auto total = [&](const std::string& order, const std::string& state) {
        const auto header = dada({{"NBIT", std::to_string(bits)}, {"NPOL", "4"}, {"ORDER", order}, {"STATE", state}});
        return unpack(*open(scratch.write("a", header + pack(values, bits))))[16 + 3];
    };
    CHECK(total("TPF", "Coherence") == 67 + 83);
    CHECK(total("TFP", "Coherence") == 76 + 77);
    CHECK(total("TFP", "Stokes") == 76);
}

TEST_CASE("A split DADA observation is one, with its gaps") {
    const Scratch scratch;
    auto values = levels(1600, 8);
    const std::string bytes = pack(values, 8);
    // More files than stay open, cut in the middle of spectra, named in no order, with the first and one other lost.
    Paths parts;
    for (std::size_t at = 40; at < bytes.size(); at += 40) {
        if (at != 400)
            parts.push_back(
                scratch.write(std::to_string(at), dada({{"OBS_OFFSET", std::to_string(at)}}) + bytes.substr(at, 40)));
    }
    std::fill_n(values.begin() + 400, 40, 0);
    const auto other = scratch.write("later", dada({{"UTC_START", "2023-02-25-07:00:00"}}) + bytes);
    const auto plain = scratch.write("a.fil", sigproc() + bytes);
    const auto lost = scratch.root() / "lost";
    Paths named(parts.rbegin(), parts.rend());
    CHECK(unpack(*open_observation(named)) == slice(values, 48, 1552));
    named.insert(named.begin() + 1, {other, plain, lost});
    named.insert(named.begin(), plain);
    CHECK(group_observations(named) == std::vector<Paths>{{plain}, parts, {other}, {plain}, {lost}});
    CHECK_THAT(error_of([&] { open_observation(Paths{parts[0], other}); }), ContainsSubstring("does not continue"));
    CHECK_THAT(error_of([&] { open_observation(Paths{parts[0], parts[0]}); }), ContainsSubstring("overlap"));
    CHECK_THAT(error_of([&] { open_observation(Paths{plain, plain}); }), ContainsSubstring("overlap"));
}

TEST_CASE("An array is a source, without a copy") {
    std::vector<float> values = levels(30, 32);
    Header header;
    header.tsamp = 1e-3;
    header.freq_mhz = {1400, 1402, 1404};
    const Packing floats{.bits = 32, .kind = SampleKind::floating};
    const auto bytes = std::as_bytes(std::span(values));
    const auto source = memory_source(header, floats, bytes);
    values[29] = -5;
    CHECK(unpack(*source) == values);
    CHECK(unpack(*source, 8, 2) == slice(values, 24, 6));
    CHECK(source->header().channel_mhz == 2);
    CHECK_THROWS_AS(memory_source(header, {.summed = 2}, bytes), InputError);
    CHECK_THROWS_AS(memory_source(header, {.row_samples = 8}, bytes), InputError);
    header.samples = 11;
    CHECK_THAT(error_of([&] { memory_source(header, floats, bytes); }), ContainsSubstring("hold 10"));
}

TEST_CASE("Damaged SIGPROC and DADA headers are read or refused") {
    const Log quiet;
    const std::string data = pack(levels(512, 8), 8);
    const std::string first = sigproc(
        {{"signed", "\1"}, {"nifs", little(4)}, {"src_raj", little(1.0)}, {"source_name", sigproc_string("x")}});
    mutate_data_file(first + data, first.size(), 3000);
    const std::string second = dada({{"NPOL", "4"}, {"ORDER", "TFP"}, {"OBS_OFFSET", "24"}, {"RA", "1:2:3"}});
    mutate_data_file(second + data, second.find('\0'), 3000);
}

}  // namespace hd::test
