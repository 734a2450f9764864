#include <spdlog/fmt/fmt.h>

#include "hd/error.hpp"
#include "pipeline/live/ingest/metrics_server.hpp"

#ifdef HODR_WITH_PROMETHEUS
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>
#endif

namespace hd::ingest {

std::string format_troubles(const Overview& overview) {
    std::string lines;
    for (const Status& status : overview.beams) {
        if (!status.trouble.empty()) lines += fmt::format("{}: {}\n", status.source, status.trouble);
    }
    for (const auto& receiver : overview.triggers.receivers) {
        if (receiver.failing) lines += fmt::format("{}: it takes no triggers\n", receiver.name);
    }
    if (overview.cuts_nearly_full) lines += "cuts: the folder is nearly full. Move cuts away, or raise --cut-space\n";
    if (overview.free_bytes < overview.least_free_bytes) {
        lines += fmt::format("disk: only {:.2f} GiB are free. Make room\n", overview.free_bytes / (1 << 30));
    }
    return lines;
}

#ifdef HODR_WITH_PROMETHEUS

namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;

/// By Prometheus's custom a counter's name ends in _total.
class Metrics {
public:
    void begin(const std::string& name, const char* help) {
        using Type = prometheus::MetricType;
        families_.push_back({"hodr_" + name, help, name.ends_with("_total") ? Type::Counter : Type::Gauge, {}});
    }

    void add(Labels labels, auto value) {
        prometheus::ClientMetric& metric = families_.back().metric.emplace_back();
        metric.label = std::move(labels);
        metric.counter.value = metric.gauge.value = static_cast<double>(value);
    }

    [[nodiscard]] std::string text() const { return prometheus::TextSerializer().Serialize(families_); }

private:
    std::vector<prometheus::MetricFamily> families_;
};

}  // namespace

void check_metrics_built_in() {}

std::string format_metrics(const Overview& overview) {
    Metrics metrics;
    const auto each_beam = [&](auto value, const Labels& more = {}) {
        for (const Status& status : overview.beams) {
            Labels labels = {{"source", status.source}};
            labels.insert(labels.end(), more.begin(), more.end());
            metrics.add(std::move(labels), std::invoke(value, status));
        }
    };
    const auto of_beams = [&](const char* name, const char* help, auto value) {
        metrics.begin(name, help);
        each_beam(value);
    };
    of_beams("healthy", "1 unless the health check names the source",
             [](const Status& s) { return s.trouble.empty(); });
    of_beams("observing", "1 during an observation", &Status::observing);
    of_beams("beam", "The beam of the latest observation", &Status::beam);
    of_beams("lag_seconds", "Data received and not yet searched", &Status::lag_s);
    of_beams("data_age_seconds", "How long ago the latest spectrum searched was taken", &Status::age_s);
    of_beams("real_time_factor", "Seconds of recent data searched in a second of work", &Status::real_time_factor);
    of_beams("masked_share", "Share of recent samples that were masked", &Status::masked_share);
    of_beams("observations_total", "Observations begun", &Status::observations);
    of_beams("failures_total", "Observations that were refused or failed", &Status::failures);
    of_beams("alerts_total", "Pulses offered as triggers", &Status::alerts);
    metrics.begin("candidates_total", "Final candidates");
    each_beam(&Status::accepted, {{"outcome", "accepted"}});
    each_beam(&Status::rejected, {{"outcome", "rejected"}});
    metrics.begin("data_seconds_total", "Data accounted for");
    each_beam(&Status::searched_s, {{"outcome", "searched"}});
    each_beam(&Status::masked_s, {{"outcome", "masked"}});
    each_beam(&Status::dropped_s, {{"outcome", "dropped"}});
    each_beam(&Status::failed_s, {{"outcome", "failed"}});

    const TriggerCounts& triggers = overview.triggers;
    metrics.begin("triggers_total", "Alerts, by what the rules and the rate limit made of them");
    metrics.add({{"outcome", "passed"}}, triggers.passed);
    metrics.add({{"outcome", "filtered"}}, triggers.filtered);
    metrics.add({{"outcome", "limited"}}, triggers.limited);
    metrics.begin("deliveries_total", "Triggers that a receiver got or missed");
    for (const auto& receiver : triggers.receivers) {
        metrics.add({{"receiver", receiver.name}, {"outcome", "delivered"}}, receiver.delivered);
        metrics.add({{"receiver", receiver.name}, {"outcome", "undelivered"}}, receiver.undelivered);
    }
    metrics.begin("deliveries_waiting", "Triggers that wait for a receiver");
    for (const auto& receiver : triggers.receivers) metrics.add({{"receiver", receiver.name}}, receiver.waiting);
    metrics.begin("cuts_total", "Cuts of the data around triggers");
    metrics.add({{"outcome", "written"}}, overview.cuts_written);
    metrics.add({{"outcome", "missed"}}, overview.cuts_missed);
    metrics.begin("disk_free_bytes", "Room on the disk of the results");
    metrics.add({}, overview.free_bytes);
    return metrics.text();
}

#else

void check_metrics_built_in() {
    throw ConfigError(
        "This hodr was built without prometheus-cpp. Install it and build again, or leave out --metrics.");
}

std::string format_metrics(const Overview& /*overview*/) { return {}; }

#endif

}  // namespace hd::ingest
