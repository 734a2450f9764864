#include <catch2/catch_test_macros.hpp>

#include <future>

#include "hd/simulate.hpp"
#include "pipeline/input/files/flat_source.hpp"
#include "pipeline/live/ingest/cuts.hpp"
#include "tests/support/scratch.hpp"

namespace hd::ingest {
namespace {

/// Spectra that cannot be written until the disk is `ready`.
class HeldUp final : public input::DescribedSource {
public:
    HeldUp(const Source& data, std::shared_future<void> ready)
        : DescribedSource(data.header(), data.packing()), data_(data), ready_(std::move(ready)) {}

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        ready_.wait();
        data_.read(first, count, out);
    }

private:
    const Source& data_;
    std::shared_future<void> ready_;
};

/// Its queue holds 12 cuts.
struct SlowDisk {
    void add(const std::string& name, Cuts::Pulse pulse, bool may_wait) {
        cuts.add({name, pulse, std::make_unique<HeldUp>(*data, ready), {0, 64}}, may_wait);
    }

    std::unique_ptr<Source> data = simulate({.channels = 16, .tsamp = 1e-3, .seconds = 1});
    std::promise<void> catch_up;
    std::shared_future<void> ready = catch_up.get_future();
    Scratch scratch;
    Cuts cuts{scratch.path / "cuts", 1e9, 0, 12 * 64 * 16};
};

}  // namespace

TEST_CASE("While a pulsar in many beams keeps the disk behind, a burst still gets its cut") {
    SlowDisk disk;
    for (int beam = 1; beam <= 30; ++beam)
        disk.add("pulsar" + std::to_string(beam), {.source = beam, .dm = 27, .snr = 50}, false);
    disk.add("burst", {.source = 1, .dm = 500, .snr = 9}, false);
    disk.catch_up.set_value();
    disk.cuts.finish();
    CHECK(std::filesystem::file_size(disk.scratch.path / "cuts/burst") > 1024);
    CHECK(disk.cuts.written() == 9);
    CHECK(disk.cuts.missed() == 22);
}

TEST_CASE("A sender that can wait for a slow disk loses no cut") {
    SlowDisk disk;
    auto sending = std::async(std::launch::async, [&] {
        for (int i = 0; i < 30; ++i) disk.add(std::to_string(i), {.source = 1, .dm = 27, .snr = 50}, true);
    });
    CHECK(sending.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout);
    disk.catch_up.set_value();
    sending.get();
    disk.cuts.finish();
    CHECK(disk.cuts.written() == 30);
    CHECK(disk.cuts.missed() == 0);
}

TEST_CASE("Cuts that are written together share the folder's room, and one that fails takes none") {
    SlowDisk disk;
    constexpr SampleRange range{0, 1000};
    Cuts cuts(disk.scratch.path / "few", 8.5 * 1000 * 16, 0);
    for (int i = 0; i < 30; ++i) {
        const std::string name = i < 3 ? "no such folder/cut" : std::to_string(i);
        cuts.add({name, {.source = 1, .dm = 27, .snr = 50}, std::make_unique<HeldUp>(*disk.data, disk.ready), range},
                 false);
    }
    disk.catch_up.set_value();
    cuts.finish();
    CHECK(cuts.written() == 6);  // two thirds of the room
    CHECK(cuts.missed() == 24);
}

}  // namespace hd::ingest
