#include "pipeline/live/ingest/ingest.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <deque>

#include "hd/error.hpp"
#include "hd/host_memory.hpp"
#include "hd/mask.hpp"
#include "pipeline/base/io/file.hpp"
#include "pipeline/base/settings/words.hpp"
#include "pipeline/live/ingest/metrics_server.hpp"
#include "pipeline/live/ingest/resources.hpp"
#include "pipeline/search/score/model.hpp"

namespace hd::ingest {
namespace {

void check_range(const char* flag, double value, double least, double most) {
    if (value >= least && value <= most) return;
    throw ConfigError(fmt::format("--{} is {}, but must be from {} to {:g}.", flag, value, least, most));
}

void check(const Options& options) {
    if (options.sources.empty()) throw ConfigError("Name at least one source. See --help.");
    std::set<std::string> names;
    for (const std::string& name : options.sources) {
        if (!names.insert(name).second) throw ConfigError(name + " is named twice. Name each source once.");
    }
    validate(options.settings);
    if (options.settings.start != 0 || options.settings.duration != 0) {
        throw ConfigError("A stream is searched whole. Leave out start and duration, or use hodr search.");
    }
    if (options.settings.background)
        throw ConfigError("A stream can be searched only once. Leave out background, or use hodr search.");
    ScoreModel::load(options.settings.weights);
    check_range("rotate", options.rotate_s, 1, 1e9);
    check_range("buffer", options.buffer_s, 0, 1e5);
    check_range("cut-space", options.cut_space_gibibytes, 0, 1e9);
    check_range("cut-memory", options.cut_memory_gibibytes, 0, 1e9);
    check_range("observations", static_cast<double>(options.observations), 0, 1e15);
    check_range("idle", options.idle_s, 0, 1e9);
    check_range("stall", options.stall_s, 0, 1e9);
    check_range("min-free", options.min_free_gibibytes, 0, 1e9);
    for (const std::string& mask : options.settings.mask) const input::File readable(mask_path(mask));
    load_catalogue(options.settings.catalogue);
    outlast_catalogue_faults();
    if (options.metrics) check_metrics_built_in();
}

/// Keeps the first failure of any thread, and stops the others.
class FirstFailure {
public:
    void raise(const std::exception_ptr& failure) {
        std::call_once(first_, [&] { failure_ = failure; });
        stopper.request_stop();
    }
    /// Once the threads have ended.
    void rethrow() const {
        if (failure_) std::rethrow_exception(failure_);
    }

    std::stop_source stopper;

private:
    std::once_flag first_;
    std::exception_ptr failure_;
};

void run_beams(std::deque<Beam>& beams, std::deque<Searcher>& searchers, const Services& services,
               FirstFailure& failure) {
    std::vector<std::jthread> threads;
    try {
        for (std::size_t i = 0; i < beams.size(); ++i) {
            threads.emplace_back([&, i] {
                try {
                    beams[i].run(searchers[i], services, failure.stopper.get_token());
                } catch (...) {
                    failure.raise(std::current_exception());
                }
            });
        }
    } catch (const std::system_error&) {
        failure.raise(std::current_exception());
    }
}

}  // namespace

std::int64_t run(const Options& options, const std::stop_token& stop, const std::function<void()>& ready) {
    check(options);
    std::deque<Beam> beams;
    for (int source = 1; source <= std::ssize(options.sources); ++source) beams.emplace_back(options, source);
    const std::vector<Device> devices = devices_for(options.settings.device, std::ssize(beams));
    const double share = gpu_share(devices, std::ssize(beams));
    HostBudget budget(host_memory_bytes(), beams.size());
    std::deque<Searcher> searchers;
    for (const Settings& settings : settings_of_beams(options.settings, devices, std::ssize(beams))) {
        const auto check = [&budget, beam = searchers.size(), settings](const Source& stream, const auto& split) {
            budget.take(beam, stream, settings, split);
        };
        searchers.emplace_back(settings).expect_stream(share, check);
    }

    FirstFailure failure;
    const std::stop_callback forward(stop, [&] { failure.stopper.request_stop(); });
    IngestFolder folder(options.folder, options.settings, options.report,
                        [&](const std::exception_ptr& cause) { failure.raise(cause); });
    ready();
    Dispatcher dispatcher(options.triggers);
    if (devices.size() > 1) spdlog::info("The {} beams take {} GPUs in turn.", beams.size(), devices.size());
    const double least_free = options.min_free_gibibytes * (1 << 30);
    Cuts cuts(options.folder / "cuts", options.cut_space_gibibytes * (1 << 30), least_free);
    const auto overview = [&] {
        cuts.look_again();
        Overview now{{},
                     dispatcher.counts(),
                     cuts.written(),
                     cuts.missed(),
                     cuts.nearly_full(),
                     free_bytes(options.folder),
                     least_free};
        for (const Beam& beam : beams) now.beams.push_back(beam.status());
        return now;
    };
    std::optional<MetricsServer> server;
    if (options.metrics) server.emplace(*options.metrics, overview);

    run_beams(beams, searchers, {folder, dispatcher, cuts, budget}, failure);
    server.reset();
    dispatcher.finish();
    cuts.finish();
    folder.finish();
    failure.rethrow();

    Status sum;
    for (const Beam& beam : beams) {
        const Status status = beam.status();
        sum.searched_s += status.searched_s;
        sum.masked_s += status.masked_s;
        sum.dropped_s += status.dropped_s + status.failed_s;
        sum.accepted += status.accepted;
        sum.failures += status.failures;
    }
    spdlog::info("{} accepted; {:.2f} s searched, {:.2f} s masked, {:.2f} s lost. The results are in {}", sum.accepted,
                 sum.searched_s, sum.masked_s, sum.dropped_s, options.folder.string());
    return sum.failures;
}

}  // namespace hd::ingest
