#include "pipeline/results/sources/catalogue.hpp"

#include <spdlog/spdlog.h>

#include <atomic>
#include <mutex>

#include "pipeline/results/sources/dm_match.hpp"
#include "pipeline/results/store/store.hpp"

namespace hd {
namespace {

std::atomic<bool> outlasts_faults = false;

}  // namespace

void outlast_catalogue_faults() { outlasts_faults = true; }

std::shared_ptr<const std::vector<KnownSource>> load_catalogue(std::span<const std::string> files) {
    static std::mutex mutex;
    static std::vector<DataFile> kept_files;
    static std::shared_ptr<const std::vector<KnownSource>> kept;
    std::vector<DataFile> now;
    std::ranges::transform(files, std::back_inserter(now), DataFile::at);
    const std::scoped_lock lock(mutex);
    if (kept && now == kept_files) return kept;
    std::vector<KnownSource> sources;
    try {
        for (const std::string& file : files) std::ranges::move(read_catalogue(file), std::back_inserter(sources));
        kept = std::make_shared<const std::vector<KnownSource>>(std::move(sources));
    } catch (const InputError& error) {
        if (!outlasts_faults || !std::ranges::equal(now, kept_files, {}, &DataFile::path, &DataFile::path)) throw;
        spdlog::error("{} Until then, the catalogue stays as it was.", error.what());
    }
    kept_files = std::move(now);
    return kept;
}

KnownSources::KnownSources(const Header& header, const Settings& settings) : span_mhz_(span_mhz(header)) {
    if (settings.catalogue.empty()) return;
    const auto catalogue = load_catalogue(settings.catalogue);
    const std::optional<Direction> pointing = pointing_of(header);
    if (!pointing) {
        spdlog::warn("{} gives no position, so the catalogue names none of its candidates.", header.file);
        return;
    }
    for (const KnownSource& source : *catalogue) {
        const double radius = source.radius_deg > 0 ? source.radius_deg : settings.source_radius;
        const double offset = separation_deg(*pointing, source.position) / radius;
        if (offset <= 1) nearby_.push_back({source.name, source.dm, offset});
    }
}

std::string KnownSources::name(const Candidate& candidate) const {
    const Nearby* best = nullptr;
    double least = HUGE_VAL;
    for (const Nearby& source : nearby_) {
        const double dm_offset = dm_mismatch(candidate, source.dm, span_mhz_);
        const double distance = std::hypot(dm_offset, source.offset);
        if (dm_offset <= 1 && distance < least) {
            best = &source;
            least = distance;
        }
    }
    return best != nullptr ? best->name : "";
}

}  // namespace hd
