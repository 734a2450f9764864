#include <array>
#include <atomic>
#include <latch>

#include "hd/error.hpp"
#include "pipeline/batch/survey/parallel.hpp"
#include "pipeline/batch/survey/search_pool.hpp"
#include "tests/front/helpers.hpp"
#include "tests/support/devices.hpp"

namespace hd::front {
namespace {

// Notes the candidates' ids under the observation that was started last.
struct Listener : Watcher {
    std::map<std::string, std::vector<std::int64_t>> ids;
    std::string file;

    void started(const Header& header, std::size_t /*index*/, std::size_t /*count*/) override { file = header.file; }
    void candidate(const Candidate& candidate) override { ids[file].push_back(candidate.id); }
};

std::string devices_and_threads(const Workload& load, const std::string& device = "auto") {
    Settings settings;
    settings.device = device;
    std::string text;
    for (const Settings& own : worker_settings(settings, load))
        text += own.device + "/" + std::to_string(own.threads) + " ";
    return text;
}

TEST_CASE("Every GPU gets a machine, and so do cores for short files") {
    const std::vector<std::int64_t> small(100, 1 << 20);
    const std::vector<std::int64_t> large(100, 1 << 30);
    const std::vector gpus{Device::cuda(0), Device::cuda(1), Device::cuda(2)};
    CHECK(devices_and_threads({large, gpus, 7, 1 << 30}) == "auto/2 cuda:1/2 cuda:2/3 ");
    CHECK(devices_and_threads({{5, 5}, gpus, 2, 1 << 30}) == "auto/1 cuda:1/1 ");
    CHECK(devices_and_threads({large, {gpus[2]}, 8, 1 << 30, 8LL << 30}, "cuda:2") == "cuda:2/8 cuda:2/8 ");
    CHECK(devices_and_threads({large, {gpus[0]}, 64, 12LL << 30, 80LL << 30}) ==
          "auto/32 cuda:0/32 cuda:0/32 cuda:0/32 ");
    CHECK(devices_and_threads({large, {gpus[0]}, 8, 20LL << 30, 40LL << 30}) == "auto/0 ");
    CHECK(devices_and_threads({small, {}, 3, 1 << 20}) == "cpu/1 cpu/1 cpu/1 ");
    CHECK(devices_and_threads({small, {}, 16, 1 << 30}) == "cpu/8 cpu/8 ");
    CHECK(devices_and_threads({large, {}, 16, 1 << 20}) == "auto/0 ");
    CHECK(devices_and_threads({{100, 1, 1, 1}, {}, 16, 1 << 20}) == "auto/0 ");
}

TEST_CASE("Workers run at once, and the watcher hears of one observation at a time") {
    constexpr std::size_t workers = 3;
    Listener listener;
    std::latch all_busy(workers);
    run_in_parallel(20, workers, listener, [&](std::size_t turn, std::size_t /*worker*/, Watcher& watcher) {
        Header header;
        header.file = std::to_string(turn);
        Candidate candidate;
        candidate.id = static_cast<std::int64_t>(turn);
        watcher.started(header, turn, 20);
        if (turn < workers) all_busy.arrive_and_wait();
        watcher.candidate(candidate);
        watcher.finished({});
    });
    CHECK(listener.ids.size() == 20);
    for (const auto& [file, ids] : listener.ids) CHECK(ids == std::vector<std::int64_t>{std::stoi(file)});
}

TEST_CASE("A failed device's work goes to the others, until none is left") {
    Watcher watcher;
    std::latch all_busy(3);
    std::array<std::atomic<int>, 9> done{};
    std::atomic<int> calls = 0;
    run_in_parallel(done.size(), 3, watcher, [&](std::size_t turn, std::size_t worker, Watcher& /*own*/) {
        if (calls++ < 3) all_busy.arrive_and_wait();
        if (worker != 1) throw DeviceError("The GPU has failed.");
        ++done[turn];
    });
    CHECK(calls == 11);
    for (const auto& times : done) CHECK(times == 1);
    CHECK_THROWS_AS(run_in_parallel(9, 3, watcher, [](auto, auto, auto&) { throw DeviceError("All have."); }),
                    DeviceError);
}

TEST_CASE("Any other failure stops the workers that are busy") {
    Watcher watcher;
    std::latch all_busy(2);
    const auto work = [&](std::size_t turn, std::size_t /*worker*/, Watcher& own) {
        all_busy.arrive_and_wait();
        if (turn == 0) throw OutputError("The disk is full.");
        while (true) own.progress(0, 1);
    };
    CHECK_THROWS_AS(run_in_parallel(9, 2, watcher, work), OutputError);
}

void compare_one_machine_with_three(Device device) {
    const Workplace here;
    Observations observations;
    for (int i = 0; i < 9; ++i)
        write_observation(observations.emplace_back().emplace_back(std::to_string(i)), 1 + 0.2 * i);
    Settings settings;
    settings.device = device.is_cuda() ? "cuda:0" : "cpu";
    settings.dm_max = 500;
    Searcher own(settings);
    Watcher watcher;
    for (const std::size_t count : {1, 3}) {
        SearchPool pool(settings, own, observations);
        run_jobs(pool.jobs(), {.folder = "by-" + std::to_string(count), .report = false}, watcher,
                 [&](auto /*which*/) { return pool.prepare(std::vector(count, settings)); });
    }
    CHECK(read_table("by-1/candidates.csv").size() >= 9);
    CHECK(read_text("by-3/candidates.csv") == read_text("by-1/candidates.csv"));
}

TEST_CASE("Three machines on the CPU give the table of one") { compare_one_machine_with_three(Device::cpu()); }

TEST_CASE("Three machines on a GPU give the table of one") { compare_one_machine_with_three(gpu_or_skip()); }

}  // namespace
}  // namespace hd::front
