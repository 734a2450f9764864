// Property tests of the parser of streams, with seeded random cuts and damage.

#include <spdlog/spdlog.h>

#include <catch2/catch_test_macros.hpp>
#include <random>

#include "hd/error.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/dada.hpp"
#include "pipeline/input/files/sigproc.hpp"
#include "pipeline/input/streams/stream_buffer.hpp"

namespace hd::stream {
namespace {

using Random = std::mt19937;

std::size_t below(Random& random, std::size_t end) { return random() % end; }

std::string noise(Random& random, std::size_t bytes) {
    std::string text(bytes, '\0');
    for (char& byte : text) byte = static_cast<char>(random());
    return text;
}

/// Gives its transfers in pieces of up to `most` bytes, with silences between them.
class Script final : public ByteStream {
public:
    Script(std::vector<std::string> transfers, std::size_t most, unsigned seed)
        : transfers_(std::move(transfers)), most_(most), random_(seed) {}

    Result read(std::span<char> out) override {
        if (below(random_, 8) == 0) return {Outcome::silence};
        if (at_ == transfers_[transfer_].size()) {
            at_ = 0;
            return {++transfer_ == transfers_.size() ? Outcome::ended : Outcome::transfer_ended};
        }
        const std::size_t count =
            transfers_[transfer_].copy(out.data(), std::min(out.size(), 1 + below(random_, most_)), at_);
        at_ += count;
        return {Outcome::bytes, count};
    }

private:
    std::vector<std::string> transfers_;
    std::size_t most_, transfer_ = 0, at_ = 0;
    Random random_;
};

struct Received {
    std::string description;  ///< empty if it was refused
    std::string data;
    friend bool operator==(const Received&, const Received&) = default;
};

std::vector<Received> receive(std::vector<std::string> transfers, std::size_t most, unsigned seed) {
    ObservationReader reader("test", std::make_unique<Script>(std::move(transfers), most, seed), {});
    Random random(seed);
    std::vector<Received> all;
    while (true) {
        try {
            const auto arrival = reader.next({});
            if (!arrival) return all;
            Received& one = all.emplace_back();
            const input::Piece piece(arrival->header, arrival->packing);
            one.description = piece.setup + std::to_string(piece.band) + arrival->fingerprint;
            std::string room(1 + below(random, 3000), '\0');
            while (const std::size_t count = reader.read(room, {})) one.data.append(room, 0, count);
        } catch (const InputError& error) {
            REQUIRE(std::string_view(error.what()).starts_with("test: "));
            all.emplace_back();
        }
    }
}

std::string sigproc_header(int channels, int bits) {
    Header header;
    header.tsamp = 0.01;
    header.channel_mhz = 1;
    header.freq_mhz = input::even_channels(1500, -1, channels);
    return input::format_sigproc(header, {.bits = bits});
}

std::string dada_header(int channels, int bits, std::size_t size, const std::string& more = "") {
    std::string text = fmt::format(
        "HDR_VERSION 1.0\nHDR_SIZE {}\nNCHAN {}\nNBIT {}\nBW -64\nFREQ 1400\nTSAMP 10000\n"
        "UTC_START 2024-01-02-03:04:05\n{}",
        size, channels, bits, more);
    text.resize(size);
    return text;
}

std::string any_header(Random& random, bool dada) {
    const int channels = 2 + static_cast<int>(below(random, 30));
    const int bits = 1 << below(random, 5);
    return dada ? dada_header(channels, bits, std::size_t{512} << below(random, 5)) : sigproc_header(channels, bits);
}

/// Data in which the start of a header keeps appearing, but never the whole mark.
std::string teasing_data(Random& random, const std::string& header) {
    std::string data = noise(random, 500 + below(random, 6000));
    for (int i = 0; i < 5; ++i) data.insert(data.size() / 5 * i, header.substr(0, 1 + below(random, 11)) + '!');
    return data + header.substr(0, below(random, 12));
}

void damage(Random& random, std::string& bytes, std::size_t within) {
    const std::array<std::string, 8> awkward = {
        "\xff\xff\xff\x7f", "\xff\xff\xff\xff", std::string(8, '\0'), "1e308", "-1", "nan", "99999999999999", "\n"};
    for (std::size_t faults = 1 + below(random, 3); faults > 0 && !bytes.empty(); --faults) {
        const std::size_t at = below(random, std::min(within, bytes.size()));
        const std::string with = below(random, 2) == 0 ? awkward.at(below(random, 8)) : noise(random, below(random, 5));
        bytes.replace(at, below(random, 3) == 0 ? below(random, 9) : with.size(), with);
        if (below(random, 20) == 0) bytes.resize(at);
    }
}

}  // namespace

TEST_CASE("Observations come out whole, however their bytes are cut and whatever parts them") {
    spdlog::set_level(spdlog::level::off);
    for (unsigned seed = 0; seed < 300; ++seed) {
        CAPTURE(seed);
        Random random(seed);
        std::vector<std::string> transfers(1 + below(random, 3));
        std::vector<std::string> sent;
        for (std::string& transfer : transfers) {
            const bool dada = below(random, 2) == 0;
            for (std::size_t count = below(random, 4); count > 0; --count) {
                const std::string header = any_header(random, dada);
                transfer += header + sent.emplace_back(teasing_data(random, header));
            }
        }
        const std::vector<Received> whole = receive(transfers, 1 << 20, seed);
        REQUIRE(std::ranges::equal(whole, sent, {}, &Received::data));
        REQUIRE(receive(transfers, std::size_t{1} << below(random, 10), seed + 1) == whole);
    }
}

TEST_CASE("A damaged header is read or refused alike however it is cut, and spoils no later transfer") {
    spdlog::set_level(spdlog::level::off);
    unsigned refused = 0;
    constexpr unsigned trials = 4000;
    for (unsigned seed = 0; seed < trials; ++seed) {
        CAPTURE(seed);
        Random random(seed);
        const std::string header = any_header(random, seed % 2 == 0);
        std::string bad = header + noise(random, 1000);
        damage(random, bad, seed % 2 == 0 ? 110 : header.size());
        const std::string data = noise(random, 500);
        const std::vector<std::string> transfers = {bad, any_header(random, below(random, 2) == 0) + data};
        const std::vector<Received> whole = receive(transfers, 1 << 20, seed);
        REQUIRE(whole.back().data == data);
        REQUIRE(receive(transfers, 64, seed + 1) == whole);
        refused += whole.front().description.empty() ? 1 : 0;
    }
    CHECK(refused > trials / 2);
    CHECK(refused < trials - 100);
}

TEST_CASE("After bytes that are no header, the next SIGPROC header is found") {
    Random random(1);
    const std::string data = noise(random, 700);
    for (const std::size_t junk : {1, 15, 4096, 300'000}) {
        const auto received = receive({noise(random, junk) + sigproc_header(8, 8) + data}, 5000, 1);
        REQUIRE(received.size() == 2);
        CHECK(received.front().description.empty());
        CHECK(received.back().data == data);
    }
}

TEST_CASE("A buffer delivers what was sent, with a channel's products apart, and keeps only what is wanted") {
    constexpr std::int64_t channels = 50;
    constexpr std::int64_t samples = 40'000;
    Random random(2);
    const std::string data = noise(random, samples * channels * 2 + 17);
    const std::string header = dada_header(channels, 8, 4096, "NPOL 2\nORDER TFP\n");
    ObservationReader reader("test", std::make_unique<Script>(std::vector{header + data}, 70'000, 3), {});
    StreamBuffer buffer(reader, reader.next({}).value(), {}, {}, {});
    std::string wanted = data.substr(0, samples * channels * 2);
    for (std::size_t i = 0; i < wanted.size(); ++i) {
        const std::size_t value = i % (2 * channels);
        wanted[i] = data[i - value + value % channels * 2 + value / channels];
    }
    const auto holds = [&](const Source& source, std::int64_t first, std::int64_t end) {
        std::string got((end - first) * channels * 2, '\0');
        source.read(first, end - first, reinterpret_cast<std::byte*>(got.data()));
        return got == wanted.substr(first * channels * 2, got.size());
    };
    buffer.keep(10'000, 20'000);
    buffer.hold(3001);
    for (std::int64_t first = 0, end = 0; first < samples; first = end) {
        end = buffer.await(first + 8 * static_cast<std::int64_t>(1 + below(random, 100)));
        REQUIRE(buffer.state().received < first + 10'000);
        REQUIRE(holds(buffer, first, end));
        const std::int64_t from = std::max<std::int64_t>(first - 3001, 0);
        std::string column((end - from) * 2 * 7, '\0');
        buffer.read_channels(from, end - from, 40, 7, reinterpret_cast<std::byte*>(column.data()));
        std::string expected;
        for (std::int64_t piece = 2 * from; piece < 2 * end; ++piece)
            expected += wanted.substr(piece * channels + 40, 7);
        REQUIRE(column == expected);
        buffer.release(end);
    }
    CHECK(buffer.await(samples + 8) == samples);
    std::int64_t first = 0;
    std::int64_t end = endless;
    const auto excerpt = buffer.excerpt(first, end);
    buffer.keep(0, 0);
    CHECK((first > 15'000 && first <= 20'000 && end == samples));
    CHECK(holds(*excerpt, first, end));
}

TEST_CASE("A ring's header says where a later reader took it up") {
    const std::string block = dada_header(16, 8, 4096, "OBS_OFFSET 1600\n");
    const std::string text = input::dada_header_after(block, 3'200'000'000'000);
    const input::DadaHeader parsed = input::parse_dada("ring", text);
    CHECK(parsed.size == std::ssize(text));
    CHECK(parsed.offset == 3'200'000'001'600);
}

}  // namespace hd::stream
