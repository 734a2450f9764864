#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "pipeline/live/ingest/beam.hpp"

namespace hd::ingest {

/// How the whole process is doing.
struct Overview {
    std::vector<Status> beams;
    TriggerCounts triggers;
    std::int64_t cuts_written = 0, cuts_missed = 0;
    bool cuts_nearly_full = false;
    double free_bytes = 0, least_free_bytes = 0;  ///< of the folder's disk
};

/// Throws ConfigError if hodr was built without Prometheus's library.
void check_metrics_built_in();

/// In Prometheus's text format.
std::string format_metrics(const Overview& overview);

/// A line for each source or receiver that is in trouble, and for a lack of room.
std::string format_troubles(const Overview& overview);

/// Serves /metrics and /health over HTTP, from a thread of its own. No client can hold up another.
class MetricsServer {
public:
    /// Throws OutputError if it cannot listen.
    MetricsServer(Address address, std::function<Overview()> overview);
    MetricsServer(const MetricsServer&) = delete;
    MetricsServer& operator=(const MetricsServer&) = delete;
    ~MetricsServer();

private:
    struct Server;
    std::unique_ptr<Server> server_;
};

}  // namespace hd::ingest
