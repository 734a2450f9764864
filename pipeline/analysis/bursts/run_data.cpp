#include "pipeline/analysis/bursts/run_data.hpp"

#include <spdlog/fmt/chrono.h>

#include <cstring>
#include <set>

#include "pipeline/base/text/refuse.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/input/files/sigproc.hpp"
#include "pipeline/results/export/cut.hpp"
#include "pipeline/results/store/searched_data.hpp"
#include "pipeline/results/tables/folder.hpp"

namespace hd::bursts {
namespace {

namespace fs = std::filesystem;

struct CutFile {
    fs::path path;
    std::int64_t header_bytes, first, end;
    Packing packing;
};

/// A stream's spectra, as far as its cuts hold them, with the channels in the stream's order. The rest are zeros.
class CutsSource final : public Source {
public:
    CutsSource(Header header, std::vector<CutFile> cuts)
        : header_(std::move(header)), cuts_(std::move(cuts)), order_(descending_channels(header_)) {
        if (!cuts_.empty()) packing_ = cuts_.front().packing;
        for (const CutFile& cut : cuts_) header_.samples = std::max(header_.samples, cut.end);
    }

    [[nodiscard]] const Header& header() const override { return header_; }
    [[nodiscard]] const Packing& packing() const override { return packing_; }
    [[nodiscard]] std::int64_t first() const override { return cuts_.empty() ? 0 : cuts_.front().first; }

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        const std::int64_t size = packing_.bits / 8, line = size * header_.channels();
        std::fill_n(out, count * line, std::byte{0});
        std::vector<std::byte> held;
        for (const CutFile& cut : cuts_) {
            const std::int64_t from = std::max(first, cut.first), to = std::min(first + count, cut.end);
            if (from >= to) continue;
            held.resize((to - from) * line);
            input::File(cut.path).read(cut.header_bytes + (from - cut.first) * line, held);
            for (std::int64_t t = 0; t < to - from; ++t) {
                for (std::int64_t c = 0; c < header_.channels(); ++c)
                    std::memcpy(out + (from - first + t) * line + order_[c] * size, &held[t * line + c * size], size);
            }
        }
    }

private:
    Header header_;
    Packing packing_;
    std::vector<CutFile> cuts_;
    std::vector<int> order_;
};

/// Runs and cuts are named by a time, and then by the number of their source. 0 if the name has none.
int source_number(const std::string& name) {
    const auto parts = input::words(name, "_");
    return parts.size() < 2 || !parse_utc(name.substr(0, 10) + "T00:00:00")
               ? 0
               : input::beam_number(parts[1].substr(0, parts[1].find('-')));
}

/// Those of the run's source and time, in time order.
std::vector<CutFile> find_cuts(const fs::path& store, const Origin& origin, const fs::path& folder) {
    const Header& header = origin.header;
    const auto [low_mhz, top_mhz] = std::ranges::minmax(header.freq_mhz);
    const double reach_s = origin.searched.dm_max * delay_per_dm(low_mhz, top_mhz) + 1;
    const auto name_at = [&](double time_s) { return fmt::format("{:%FT%H-%M-%S}", instant_of(header.start, time_s)); };
    const std::string earliest = name_at(static_cast<double>(origin.extent.first_sample) * header.tsamp - reach_s);
    const std::string latest = name_at(header.seconds() + reach_s);
    const int source = source_number(stem_of_store(store));
    std::set<int> sources;
    std::vector<CutFile> cuts;
    for (const auto& entry : fs::directory_iterator(folder)) {
        const std::string name = entry.path().filename();
        if (name < earliest || name > latest || !name.ends_with(".fil") ||
            (source > 0 && source_number(name) != source))
            continue;
        const input::File file(entry.path());
        const auto cut = input::parse_sigproc(file.name(), file.head(4096 + 20L * header.channels()));
        if (!cut || cut->header.tsamp != header.tsamp || cut->header.channels() != header.channels() ||
            cut->header.beam != header.beam || cut->header.freq_mhz.front() != top_mhz || cut->packing.bits < 8 ||
            cut->packing.products > 1 || (!cuts.empty() && cut->packing != cuts.front().packing))
            continue;
        const std::int64_t first = std::llround(seconds_between(header.start, cut->header.start) / header.tsamp);
        if (first < 0) continue;
        cuts.push_back({entry.path(), cut->size, first,
                        first + (file.size() - cut->size) / cut->packing.bytes(1, header.channels()), cut->packing});
        sources.insert(source_number(name));
    }
    if (sources.size() > 1) {
        input::refuse(store.string(), "{} has the cuts of several beams. Give this run's folder the name that it had.",
                      folder.string());
    }
    std::ranges::sort(cuts, {}, &CutFile::first);
    return cuts;
}

}  // namespace

bool RunData::has(double time_s) const {
    const double sample = std::max(time_s / source->header().tsamp, 0.0);
    return std::ranges::none_of(gaps, [&](const MaskedRegion& gap) {
        return sample >= static_cast<double>(gap.first_sample) && sample < static_cast<double>(gap.end_sample);
    });
}

RunData open_run_data(const fs::path& store, const Origin& origin, const fs::path& folder) {
    if (!origin.files.empty() || origin.header.format == "array" || origin.header.channels() == 0) {
        try {
            return {open_data(origin, folder)};
        } catch (const InputError& error) {
            input::refuse(store.string(), "this needs the data that were searched: {}.", error.what());
        }
    }
    const fs::path top = folder.empty() ? fs::canonical(store).parent_path().parent_path() : folder;
    const fs::path place = folder.empty() || fs::is_directory(top / "cuts") ? top / "cuts" : top;
    if (!fs::is_directory(place)) {
        input::refuse(store.string(),
                      "of a stream, only the cuts are kept, and {} is not there. If they were moved, name their folder "
                      "with --data. "
                      "Without cuts, search a recording of the stream.",
                      place.string());
    }
    std::vector<CutFile> cuts = find_cuts(store, origin, place);
    std::vector<MaskedRegion> gaps;
    std::int64_t reached = 0;
    for (const CutFile& cut : cuts) {
        if (cut.first > reached) gaps.push_back({reached, cut.first, 0, origin.header.channels()});
        reached = std::max(reached, cut.end);
    }
    gaps.push_back({reached, endless, 0, origin.header.channels()});
    return {std::make_unique<CutsSource>(origin.header, std::move(cuts)), std::move(gaps)};
}

}  // namespace hd::bursts
