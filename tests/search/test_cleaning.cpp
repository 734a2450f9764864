// The kernels of cleaning against plain loops, and what is learnt from their probes.

#include <numbers>
#include <numeric>

#include "pipeline/search/clean/noise_learner.hpp"
#include "pipeline/search/measure/cutter.hpp"
#include "tests/search/bench.hpp"

using namespace hd;
using namespace hd::test;
using kernels::NoiseModel;

namespace {

const kernels::CoarseLayout layout(190, 3);  // the last coarse channel has one row
constexpr int length = 1280;
constexpr int first_cleaned = 640, end_cleaned = 1200;

NoiseModel white() {
    NoiseModel model{};
    model.scale.fill(1);
    model.weight.fill(1);
    return model;
}

/// Cleans a stretch of `data` in which the rows wrap.
struct Cleaned {
    Cleaned(Bench& bench, const Bench::Table& data, const NoiseModel& model) : level(bench.level(layout, 700)) {
        const RowBuffer trigger(bench.arena, 2 * layout.channels(), 600);
        bench.write(level.channels, data, first_cleaned - 32, length);
        const kernels::Cleaning job{.layout = layout,
                                    .samples = end_cleaned - first_cleaned,
                                    .in = level.channels.from(first_cleaned),
                                    .tables = level.tables.from(first_cleaned),
                                    .trigger = trigger.from(first_cleaned),
                                    .variances = RowBufferOf<float>(bench.arena, 8, 100).from(0),
                                    .parts = 8,
                                    .models = bench.arena.copy(std::vector{model}),
                                    .window_bits = 12,
                                    .phase = 64};
        bench.backend->clean({&job, 1});
        const Bench::Table measuring = bench.read(job.tables, kernels::measuring_rows(layout), job.samples);
        baselines.assign(measuring.begin() + kernels::baseline_row(layout, 0), measuring.end());
        for (int c = 0; c < layout.channels(); ++c) {
            lasting.push_back(measuring[2 * c + kernels::lasting_row]);
            weights.push_back(measuring[2 * c + kernels::weight_row]);
        }
        const Bench::Table tables = bench.read(job.trigger, 2 * layout.channels(), job.samples);
        counts.assign(layout.rows, std::vector<int>(job.samples));
        for (int r = 0; r < layout.rows; ++r) {
            const std::size_t c = r / layout.per;
            for (int i = 0; i < job.samples; ++i)
                counts[r][i] = kernels::cleaned(data[r][first_cleaned + i], tables[2 * c][i], tables[2 * c + 1][i], r);
        }
        for (Bench::Table* table : {&counts, &lasting, &weights, &baselines}) {
            for (auto& row : *table) row.insert(row.begin(), first_cleaned, 0);
        }
    }

    /// The S/N of a box of what the trigger gets.
    [[nodiscard]] double snr(int first_row, int end_row, int first, int end) const {
        double sum = 0;
        for (int r = first_row; r < end_row; ++r) sum += std::reduce(&counts[r][first], &counts[r][end]);
        return sum / kernels::channel_sigma / std::sqrt((end_row - first_row) * (end - first));
    }

    PyramidLevel level;
    Bench::Table counts, lasting, weights, baselines;  ///< from sample 0
};

void add_box(Bench::Table& data, int first_row, int end_row, int first, int end, int counts) {
    for (int r = first_row; r < end_row; ++r) {
        for (int t = first; t < end; ++t) data[r][t] = (data[r][t] + counts) | 1;
    }
}

}  // namespace

TEST_ON_EACH_DEVICE("cleaning takes out the model's spectra as a plain projection does") {
    Bench bench(each_target(device));
    NoiseModel model = white();
    model.spectra = 2;
    for (int c = 0; c < layout.channels(); ++c) {
        model.loud[0].probe[c] = model.loud[0].shape[c] = 0.125F;
        model.loud[1].probe[c] = model.loud[1].shape[c] = c < 32 ? 0.125F : -0.125F;
    }
    model.weight[7] = 0.5F;
    model.scale.fill(0.1F);  // so that nothing is limited
    model.variance = 100;
    Bench::Table data = noise(layout.rows, length);
    for (int t = 0; t < length; ++t) add_box(data, 0, 96, t, t + 1, static_cast<int>(50 * std::sin(t / 5.0)));
    const Cleaned cleaned(bench, data, model);
    for (int t = first_cleaned; t < end_cleaned; ++t) {
        std::array<double, 2> means{};
        for (int r = 0; r < layout.rows; ++r) means[r < 96 ? 0 : 1] += data[r][t] / (r == 189 ? 32.0 : 96.0);
        for (int r = 0; r < layout.rows; ++r) {
            const double expected = (data[r][t] - means[r < 96 ? 0 : 1]) * model.weight[r / 3];
            REQUIRE(std::abs(cleaned.counts[r][t] - expected) < 1.1);
        }
    }
}

TEST_ON_EACH_DEVICE("cleaning clips what is loud for the trigger, weighs it down for measuring, and spares noise") {
    Bench bench(each_target(device));
    Bench::Table data = noise(layout.rows, length);
    add_box(data, 30, 33, 700, 701, 3000);
    add_box(data, 0, layout.rows, 802, 804, 200);
    add_box(data, 0, layout.rows, 1000, length, 20);
    std::fill_n(&data[50][900], 20, 0);
    const Cleaned cleaned(bench, data, white());
    CHECK(std::abs(cleaned.snr(30, 33, 700, 701) - kernels::narrow_clip_sigmas(layout)) < 0.5);
    CHECK(cleaned.snr(0, layout.rows, 802, 804) > 6);
    CHECK(cleaned.snr(0, layout.rows, 802, 804) < kernels::broad_clip_sigmas + 0.1);
    CHECK(std::abs(cleaned.snr(0, layout.rows, 1100, 1108)) < 3);
    CHECK(cleaned.snr(50, 51, 900, 920) == 0);
    CHECK(cleaned.weights[10][700] < 0.001 * kernels::full_weight);
    CHECK(cleaned.weights[40][803] < 0.01 * kernels::full_weight);
    int changed = 0;
    for (int r = 0; r < layout.rows; ++r) {
        for (int t = 840; t < 960; ++t) changed += cleaned.counts[r][t] != data[r][t] ? 1 : 0;
    }
    CHECK(changed < 0.02 * 120 * layout.rows);

    Bench plain(HWY_STATIC_TARGET);
    const Cleaned expected(plain, data, white());
    CHECK((cleaned.counts == expected.counts && cleaned.weights == expected.weights));
    CHECK((cleaned.lasting == expected.lasting && cleaned.baselines == expected.baselines));
}

TEST_ON_EACH_DEVICE("a cut sums the data along a sweep, both as they came and as they were cleaned") {
    Bench bench(each_target(device));
    NoiseModel model = white();
    model.spectra = 1;
    model.loud[0].probe.fill(0.1F);
    model.loud[0].shape.fill(0.1F);
    Bench::Table data = noise(layout.rows, length);
    add_box(data, 0, 60, 750, 900, 100);
    std::fill_n(&data[50][700], 200, 0);
    const Cleaned cleaned(bench, data, model);
    std::vector<double> delays(layout.rows);
    for (int r = 0; r < layout.rows; ++r) delays[r] = r * r * 3e-4;
    const PyramidLevel& level = cleaned.level;
    constexpr int from = first_cleaned + 10;
    const int per = GENERATE(10, 50);  // in one segment, and in three
    const kernels::Cut cut{.layout = layout,
                           .in = level.channels.from(from),
                           .tables = level.tables.from(from),
                           .slope = 37.5,
                           .first_channel = 1,
                           .end_channel = layout.channels(),
                           .per = per,
                           .first = -15,
                           .bins = 150,
                           .valid = 500,
                           .oldest = -40,
                           .kept_slope = 45};
    const auto sums = bench.backend->cut({&cut, 1}, bench.arena.copy(delays));

    std::vector<std::array<double, 4>> expected(sums.size());
    for (int r = 3; r < layout.rows; ++r) {
        for (int i = 0; i < 150; ++i) {
            const auto t = static_cast<int>(from - 15 + i + std::lround(37.5 * delays[r]));
            const int earliest = from + std::max(static_cast<int>(45 * delays[r - r % 3]) - 40, 0);
            if (t < earliest || t >= from + 500 || data[r][t] == 0) continue;
            const int value = 8 * data[r][t] - cleaned.lasting[r / 3][t];
            const double weight = cleaned.weights[r / 3][t];
            auto& [plain, count, clean, weights] = expected[(r / 3 - 1) / per * 150 + i];
            plain += value, count += 1, weights += weight;
            clean += (value - cleaned.baselines[layout.slice_of(r / 3)][t]) * weight;
        }
    }
    for (std::size_t i = 0; i < sums.size(); ++i) {
        REQUIRE(std::tuple(sums[i].plain, sums[i].count, sums[i].weight) ==
                std::tuple(expected[i][0], expected[i][1], expected[i][3]));
        REQUIRE(std::abs(sums[i].clean - expected[i][2]) < 100);
    }
}

TEST_ON_EACH_DEVICE("a spectrum that stays loud is learnt from the probes, and bright sweeps are not") {
    Bench bench(each_target(device));
    constexpr int samples = 2064;
    const auto learnt = [&](const Bench::Table& data) {
        const DelayLineBuffer rows = bench.level(layout, samples).channels;
        bench.write(rows, data, 0, samples);
        const kernels::Probing job{layout, rows.from(0), 64, 0, NoiseLearner::memory};
        const auto values = bench.backend->probe({&job, 1});
        NoiseLearner learner(layout, true);
        for (std::size_t at = 0; at < values.size(); at += layout.channels()) {
            learner.add(values.subspan(at, layout.channels()));
        }
        learner.update(NoiseLearner::memory);
        return learner.model();
    };
    Bench::Table data = noise(layout.rows, samples);
    for (int r = 0; r < layout.rows; ++r) add_box(data, r, r + 1, 300 + 5 * r, 304 + 5 * r, 3000);
    CHECK(learnt(data).spectra == 0);
    CHECK(std::abs(learnt(data).variance - 1) < 0.1);

    const auto ripple = [](int c) { return std::sin(c / 4.0); };
    for (int t = 0; t < samples; ++t) {
        for (int r = 0; r < layout.rows; ++r) {
            add_box(data, r, r + 1, t, t + 1, static_cast<int>(8 * ripple(r / 3) * std::sin(t / 3.0)));
        }
    }
    const NoiseModel model = learnt(data);
    REQUIRE(model.spectra == 1);
    double along = 0;
    for (int c = 0; c < layout.channels(); ++c) along += model.loud[0].probe[c] * ripple(c) / std::sqrt(32);
    CHECK(std::abs(along) > 0.9);
}
