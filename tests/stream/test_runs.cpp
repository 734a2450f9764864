#include <catch2/catch_test_macros.hpp>

#include "hd/replay.hpp"
#include "hd/simulate.hpp"
#include "pipeline/live/ingest/resources.hpp"
#include "pipeline/live/ingest/run_splitter.hpp"
#include "tests/support/scratch.hpp"

namespace hd::ingest {
namespace {

/// A stream that is joined at sample `first`, and then brings the spectra of a file.
class LateStream final : public Source {
public:
    LateStream(const Source& data, std::int64_t first) : data_(data), header_(data.header()), first_(first) {
        header_.samples = endless;
    }

    [[nodiscard]] const Header& header() const override { return header_; }
    [[nodiscard]] const Packing& packing() const override { return data_.packing(); }
    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        data_.read(first - first_, count, out);
    }
    [[nodiscard]] std::int64_t await(std::int64_t samples) const override {
        return std::min(samples, first_ + data_.header().samples);
    }
    [[nodiscard]] std::int64_t first() const override { return first_; }

private:
    const Source& data_;
    Header header_;
    std::int64_t first_;
};

class Storing final : public Sink {
public:
    Storing(IngestFolder& folder, const Header& header) : folder_(folder), header_(header) {}

    void begin(const Extent& extent) override {
        splitter.emplace(folder_, std::make_shared<Observation>(Observation{1, "0", header_}), extent, ResumePoint{}, 4,
                         1);
    }
    void take(const Records& given) override {
        Records records = given;
        splitter->take(records);
        std::ranges::copy(records.provisional, std::back_inserter(triggers));
    }

    std::optional<RunSplitter> splitter;
    std::vector<Candidate> triggers;

private:
    IngestFolder& folder_;
    const Header& header_;
};

}  // namespace

TEST_CASE("A stream's triggers, runs and samples are right on both sides of sample 2^32") {
    constexpr std::int64_t first = (std::int64_t{1} << 32) - 4096;
    Simulation sky{.channels = 32, .fch1 = 1500, .foff = -8, .tsamp = 0.001, .seconds = 10};
    for (const double time_s : {2.0, 4.05, 8.0})
        sky.pulses.push_back({.time_s = time_s, .dm = 200, .fwhm_s = 0.004, .snr = 30});
    const auto data = simulate(sky);
    const LateStream stream(*data, first);
    Settings settings;
    settings.dm_max = 400;
    settings.threshold = 9;
    settings.device = "cpu";
    const Scratch scratch;
    IngestFolder folder(scratch.path, settings, false, [](const std::exception_ptr&) {});
    Storing sink(folder, stream.header());
    Searcher(settings).search(stream, sink);
    CHECK(sink.splitter->close().sample == first + 10'000);
    folder.finish();

    std::vector<std::int64_t> samples;
    std::int64_t reached = first;
    for (const auto& path : find_stores(scratch.path)) {
        const Store store(path);
        CHECK(store.origin().extent.first_sample == reached);
        reached += store.origin().extent.samples;
        for (const Candidate& c : store.candidates()) {
            if (c.reason.empty()) samples.push_back(sample_of(c, store.origin().header).value_or(0));
        }
    }
    CHECK(reached == first + 10'000);
    REQUIRE(samples.size() == 3);
    REQUIRE(sink.triggers.size() == 3);
    for (std::size_t i = 0; i < 3; ++i) {
        const std::int64_t wanted = first + std::llround(sky.pulses[i].time_s / sky.tsamp);
        CHECK(std::abs(samples[i] - wanted) <= 2);
        CHECK(std::abs(std::llround(sink.triggers[i].time_s / sky.tsamp) - wanted) <= 2);
    }
}

TEST_CASE("Beams take the GPUs in turn, and each has a thread") {
    const auto all = settings_of_beams({}, std::array{Device::cuda(0), Device::cuda(1), Device::cuda(2)}, 3000);
    for (const char* name : {"cuda:0", "cuda:1", "cuda:2"})
        CHECK(std::ranges::count(all, name, &Settings::device) == 1000);
    CHECK(all.back().threads == 1);
    CHECK(settings_of_beams({}, devices_for("cpu", 2), 2).back().device == "cpu");
}

TEST_CASE("A beam is refused as it begins if the others have taken the host's memory") {
    const auto data = simulate({.channels = 64, .tsamp = 1e-3, .seconds = 2});
    const LateStream stream(*data, 0);
    const Settings settings = settings_of_beams({}, devices_for("cpu", 3), 3).front();
    const Forecast plan = forecast(stream.header(), stream.packing(), settings);
    const std::int64_t each = beam_memory(stream.header(), stream.packing(), settings, plan, 0).alone.host;
    HostBudget budget(2 * each, 3);
    const auto search = [&](std::size_t beam) {
        Searcher searcher(settings);
        searcher.expect_stream(HUGE_VAL, [&](const Source& source, const Forecast::Split& split) {
            budget.take(beam, source, settings, split);
        });
        Sink sink;
        return searcher.search(stream, sink).seconds_searched;
    };
    CHECK(search(0) > 1.9);
    CHECK(search(1) > 1.9);
    CHECK_THROWS_AS(search(2), MemoryError);
    CHECK(search(1) > 1.9);  // its next observation takes the place of its last
    CHECK(budget.spare(1) == 0);

    HostBudget ample(9 * each, 3);
    ample.take(0, stream, settings, plan.splits.front());
    CHECK(ample.spare(0) == 2 * each);
}

TEST_CASE("In a storm the hits that are stored are bounded, and each group keeps its best") {
    DetailLimit limit;
    double stored = 0;
    for (int second = 1; second <= 100; ++second) {
        const Hit best{.time = second - 0.5, .dm = 500, .snr = 9};
        Records records{.hits = std::vector(20'000, Hit{.time = second - 0.25}), .groups = {{best, 1}}};
        records.hits.push_back(best);
        limit.apply(records, second);
        stored += static_cast<double>(records.hits.size());
        CHECK(records.hits.back().dm == best.dm);
    }
    CHECK(stored <= DetailLimit::hits_at_once + 100 * (DetailLimit::hits_per_second + 1));
}

}  // namespace hd::ingest
