#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "hd/inject.hpp"
#include "pipeline/analysis/completeness/estimates.hpp"
#include "pipeline/analysis/completeness/matching.hpp"
#include "pipeline/input/files/flat_source.hpp"
#include "tests/support/unpack.hpp"

namespace hd::test {
namespace {

using Fate = Injection::Fate;
using reference::unpack;

const Simulation small{.channels = 37, .fch1 = 1500, .foff = -8, .tsamp = 1e-3, .seconds = 2.999, .bits = 32};

/// The pulses of a simulation without its noise.
std::vector<float> bare(Simulation simulation) {
    std::vector<float> values = unpack(*simulate(simulation));
    simulation.pulses.clear();
    std::ranges::transform(values, unpack(*simulate(simulation)), values.begin(), std::minus{});
    return values;
}

/// Noise in any packing, on a sloping bandpass. If there are scales, they change from row to row.
class Recording final : public input::DescribedSource {
public:
    explicit Recording(const Packing& packing)
        : DescribedSource(simulate(small)->header(), packing), data_(bytes(header().samples)) {
        std::mt19937 random(5);
        std::normal_distribution<double> normal;
        const std::int64_t bits = packing.bits;
        const double levels = std::exp2(bits);
        for (std::int64_t i = 0; i < header().samples * packing.products * small.channels; ++i) {
            const double gain = 0.6 + 0.4 * static_cast<double>(i % small.channels) / small.channels;
            const double value = gain * normal(random) * (bits <= 2 ? 1 : levels / 12);
            const auto level = static_cast<std::int64_t>(std::clamp(value + levels / 2, 0.0, levels - 1));
            auto code = static_cast<std::uint32_t>(
                packing.kind == SampleKind::signed_integer ? level - (std::int64_t{1} << (bits - 1)) : level);
            if (packing.kind == SampleKind::floating) code = std::bit_cast<std::uint32_t>(static_cast<float>(value));
            for (std::int64_t bit = 0; bit < bits; ++bit) {
                std::int64_t at = i * bits + bit;
                if (packing.big_endian && bits < 8) at = at / 8 * 8 + 8 - bits - i * bits % 8 + bit;
                if (packing.big_endian && bits > 8) at = i * bits + bits - 8 - bit / 8 * 8 + bit % 8;
                data_[at / 8] |= static_cast<std::byte>((code >> bit & 1) << at % 8);
            }
        }
    }

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        check_read(first, count);
        std::copy_n(data_.data() + bytes(first), bytes(count), out);
    }
    void read_scales(std::int64_t row, std::span<float> scale, std::span<float> offset) const override {
        for (std::size_t i = 0; i < scale.size(); ++i)
            scale[i] = (i % 5 == 0 ? -3.0F : 3.0F) + 0.01F * static_cast<float>(row % 3);
        std::ranges::fill(offset, 100);
    }

private:
    std::vector<std::byte> data_;
};

/// What a matched filter gains from `before` to `after`, in the noise of `before`, over what `shape` would give.
double gain(const std::vector<float>& shape, const std::vector<float>& before, const std::vector<float>& after) {
    double response = 0;
    for (int c = 0; c < small.channels; ++c) {
        double sum = 0, squares = 0, added = 0, n = 0;
        for (std::size_t i = c; i < shape.size(); i += small.channels, ++n) {
            sum += before[i];
            squares += double{before[i]} * before[i];
            added += shape[i] * (double{after[i]} - before[i]);
        }
        response += added / std::sqrt(squares / n - sum * sum / n / n);
    }
    return response / std::inner_product(shape.begin(), shape.end(), shape.begin(), 0.0);
}

const std::vector<Pulse> two_pulses = {{.time_s = 0.9, .dm = 200, .fwhm_s = 0.3, .snr = 40},
                                       {.time_s = 2.2, .dm = 50, .fwhm_s = 0.3, .snr = 40, .scattering_s = 0.05}};

TEST_CASE("Pulses get their S/N in any packing, however the reads are cut") {
    const Packing packing = GENERATE(values<Packing>({
        {.bits = 1},
        {.bits = 1, .big_endian = true, .products = 2, .summed = 2, .row_samples = 104},
        {.bits = 2, .kind = SampleKind::signed_integer, .big_endian = true},
        {.bits = 4, .big_endian = true, .products = 4, .summed = 2, .row_samples = 100},
        {.bits = 8},
        {.bits = 8, .kind = SampleKind::signed_integer, .products = 4},
        {.bits = 16, .kind = SampleKind::signed_integer, .big_endian = true, .row_samples = 30},
        {.bits = 32},
        {.bits = 32, .kind = SampleKind::floating, .big_endian = true, .products = 2, .summed = 2},
    }));
    CAPTURE(packing.bits, packing.products);
    const Recording data(packing);
    const auto injected = with_pulses(data, two_pulses);
    Simulation model = small;
    model.pulses = two_pulses;
    const double kept = packing.bits == 1 ? std::sqrt(2 / std::numbers::pi) : packing.bits == 2 ? 0.93 : 1;
    const std::vector<float> whole = unpack(*injected);
    CHECK(std::abs(gain(bare(model), unpack(data), whole) - kept) < 0.04);

    const auto again = with_pulses(data, two_pulses);
    std::mt19937 random(1);
    for (int i = 0; i < 30; ++i) {
        const auto first = static_cast<std::int64_t>(random() % 2500);
        const std::vector<float> part = unpack(*again, first, static_cast<std::int64_t>(1 + random() % 499));
        CHECK(std::equal(part.begin(), part.end(), whole.begin() + first * small.channels));
    }
}

TEST_CASE("Coarse levels are as common as if the pulse had been there before digitising") {
    Simulation simulation = small;
    simulation.bits = GENERATE(1, 2);
    simulation.channels = 128;
    simulation.foff = -1;
    const auto noise = simulate(simulation);
    simulation.pulses = {{.time_s = 1.5, .fwhm_s = 0.5, .snr = GENERATE(100.0, 350.0)}};  // peaks of 0.45 and 1.6 sigma
    const auto shares = [](const Source& source) {
        std::array<double, 4> share{};
        const std::vector<float> values = unpack(source, 1300, 400);
        for (const float value : values) share.at(static_cast<int>(value)) += 1.0 / static_cast<double>(values.size());
        return share;
    };
    const auto wanted = shares(*simulate(simulation));
    const auto got = shares(*with_pulses(*noise, simulation.pulses));
    for (int level = 0; level < 4; ++level) CHECK(std::abs(got[level] - wanted[level]) < 0.007);
    CHECK(wanted[0] < shares(*noise)[0] - 0.07);
}

TEST_CASE("Pulses follow the noise, and leave lost spectra, dead channels and other times alone") {
    Simulation simulation = small;
    simulation.alter = [](std::int64_t first, std::span<float> spectra) {
        for (std::int64_t i = 0; i < std::ssize(spectra); ++i) {
            const std::int64_t t = first + i / small.channels;
            if (t >= 1000) spectra[i] *= 3;
            if (t >= 1250 && t < 1300) spectra[i] *= 30;
            if (i % small.channels == 5 || (t >= 1500 && t < 1510)) spectra[i] = 0;
        }
    };
    const auto data = simulate(simulation);
    simulation.alter = {};
    simulation.pulses = {{.time_s = 0.5, .fwhm_s = 0.02}, {.time_s = 1.5, .fwhm_s = 0.02}};
    const std::vector<float> shape = bare(simulation), before = unpack(*data);
    const std::vector<float> after = unpack(*with_pulses(*data, simulation.pulses));
    std::array<double, 2> added{}, wanted{};
    std::int64_t changed = 0;
    for (std::size_t i = 0; i < shape.size(); ++i) {
        const std::size_t t = i / small.channels;
        if (before[i] == 0 || t % 1000 < 440 || t % 1000 > 560 || t >= 2000) {
            changed += after[i] != before[i];
        } else {
            added.at(t / 1000) += after[i] - before[i];
            wanted.at(t / 1000) += shape[i];
        }
    }
    CHECK(changed == 0);
    CHECK(std::abs(added[0] / wanted[0] - 1) < 0.02);
    CHECK(std::abs(added[1] / wanted[1] - 3) < 0.06);
}

TEST_CASE("The pulses of one pass keep their distance, and lie inside the data") {
    Settings settings;
    settings.start = 1;
    Simulation simulation = small;
    simulation.seconds = 20;
    const inject::SearchedData searched(simulate(simulation)->header(), settings);
    const auto drawn = inject::draw(inject::with_defaults({}, searched, settings), searched, 500, 1);
    REQUIRE(drawn.size() == 500);
    CHECK(drawn.back().pass < 2 * 500 / 19);  // under twice the fewest possible
    for (std::size_t i = 0; i < drawn.size(); ++i) {
        const Range crossing = searched.crossing(drawn[i].pulse);
        CHECK((crossing.low > 1 && crossing.high < 20));
        if (i == 0 || drawn[i - 1].pass != drawn[i].pass) continue;
        const Range before = searched.crossing(drawn[i - 1].pulse);
        CHECK((crossing.low + crossing.high - before.low - before.high) / 2 >= 1);
    }
}

TEST_CASE("A candidate counts for a pulse only if it follows its sweep and is new") {
    const inject::SearchedData searched(simulate(small)->header(), {});
    const auto at = [](double time_s, double dm, float snr, const std::string& reason = {}) {
        Candidate candidate;
        candidate.time_s = time_s;
        candidate.dm = dm;
        candidate.snr = snr;
        candidate.freq_low_mhz = 1208;
        candidate.freq_high_mhz = 1504;
        candidate.reason = reason;
        return candidate;
    };
    const auto fate = [&](const std::vector<Candidate>& with, const std::vector<Candidate>& without) {
        Injection injection{.pulse = {.time_s = 1, .dm = 100, .fwhm_s = 0.004}};
        inject::PulseMatcher(searched, with).judge(injection, inject::PulseMatcher(searched, without));
        return injection.fate;
    };
    CHECK(fate({at(1, 100, 9)}, {at(2, 100, 9)}) == Fate::found);
    CHECK(fate({at(0.995, 110, 9)}, {}) == Fate::found);
    CHECK(fate({at(0.95, 200, 9), at(1.03, 100, 9)}, {}) == Fate::missed);
    CHECK(fate({at(1, 100, 9, "narrow")}, {}) == Fate::rejected);
    CHECK(fate({at(1, 100, 20)}, {at(1.001, 100, 9)}) == Fate::confused);
    CHECK(fate({}, {at(1.001, 100, 9)}) == Fate::confused);
    CHECK(fate({at(1, 100, 9)}, {at(1, 100, 9, "zero-dm")}) == Fate::missed);
}

/// Pulses of S/N 4 to 28, found if noise lifts them over 7 and, with a chance of 1 - `lost`, nothing hides them.
std::vector<Injection> pretend(int count, double lost, std::mt19937& random) {
    std::vector<Injection> injections(count);
    std::uniform_real_distribution<double> uniform;
    std::normal_distribution<double> normal;
    for (Injection& injection : injections) {
        injection.pulse.snr = 4 * std::pow(7, uniform(random));
        injection.candidate.snr = static_cast<float>(injection.pulse.snr + normal(random));
        injection.fate = injection.candidate.snr > 7 && uniform(random) >= lost ? Fate::found : Fate::missed;
    }
    return injections;
}

TEST_CASE("The intervals hold the truth about 95 times in 100") {
    const int count = GENERATE(200, 1000);
    std::mt19937 random(1);
    constexpr int rounds = 400;
    std::array<int, 4> held{};
    const auto holds = [](const Estimate& estimate, double truth) {
        return !(truth < estimate.low) && !(truth > estimate.high);
    };
    for (int round = 0; round < rounds; ++round) {
        const auto injections = pretend(count, 0, random);
        held[0] += holds(inject::snr_at(0.5, injections), 7);
        held[1] += holds(inject::snr_at(0.9, injections), 8.2816);
        inject::Tally bright;
        for (const Injection& injection : pretend(count, 0.5, random)) {
            if (inject::is_bright(injection, 7)) bright.add(injection);
        }
        held[2] += holds(bright.recovered(), 1);
        held[3] += holds(bright.share_found(), 0.5);
    }
    CAPTURE(count, held);
    for (const int times : held) CHECK((times > 0.91 * rounds && times < 0.99 * rounds));
}

TEST_CASE("A completeness that is never reached, or always, has only a limit") {
    std::mt19937 random(1);
    auto injections = pretend(2000, 0.3, random);
    const Estimate never = inject::snr_at(0.9, injections);
    CHECK((std::isnan(never.value) && never.low > 25 && std::isnan(never.high)));
    for (Injection& injection : injections) injection.fate = Fate::found;
    std::ranges::min_element(injections, {}, [](const Injection& one) { return one.pulse.snr; })->fate = Fate::missed;
    const Estimate always = inject::snr_at(0.9, injections);
    CHECK((std::isnan(always.value) && std::isnan(always.low) && always.high < 4.3));
    CHECK(std::isnan(inject::snr_at(0.9, {}).value));
}

}  // namespace
}  // namespace hd::test
