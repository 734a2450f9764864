// The formats that hold a whole observation.

#include <tbb/parallel_for.h>

#include <algorithm>

#include "pipeline/base/io/text_file.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/sigproc.hpp"
#include "pipeline/results/export/cut.hpp"
#include "pipeline/results/export/formats.hpp"
#include "pipeline/results/export/presto_info.hpp"
#include "pipeline/search/whole/sums.hpp"

namespace hd {
namespace {

template <class T>
std::string_view bytes_in(std::span<const T> values) {
    return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

/// The data of an observation, as far as they are asked for.
struct WholeData {
    explicit WholeData(const ExportJob& own)
        : job(own), source(data_of(job)), stretch(choose_stretch(source->header(), settings(), source.get())) {
        if (job.options.mask) mask = job.observation.origin.extent.user_mask;
        std::ranges::copy(user_mask(header(), settings().zap, settings().mask), std::back_inserter(mask));
        std::ranges::stable_sort(mask, {}, &MaskedRegion::first_sample);

        const auto [samples, channels] = job.options.whole.averaging;
        if (samples > stretch.samples()) {
            input::refuse(header().file, "{} samples cannot be averaged out of {}. Average fewer.", samples,
                          stretch.samples());
        }
        if (header().channels() % channels != 0) {
            input::refuse(header().file, "its {} channels do not fall into groups of {}. Average a divisor of that.",
                          header().channels(), channels);
        }
        const std::vector<double> freq_mhz = averaged_header(header(), range(), {}).freq_mhz;
        if (channels > 1 && !input::evenly_spaced(freq_mhz, -header().channel_mhz, 1e-2 * header().channel_mhz))
            input::refuse(header().file, "its channels are unevenly spaced. Average only samples.");
    }

    [[nodiscard]] const Settings& settings() const { return job.options.machine; }
    [[nodiscard]] const Header& header() const { return source->header(); }
    [[nodiscard]] SampleRange range() const { return {stretch.first, stretch.end}; }

    void each_piece(CleanedData& data, const std::function<void(const CleanedData::Piece&)>& take) const {
        std::size_t done = 0;
        for (auto piece = data.next(); piece.samples > 0; piece = data.next()) {
            take(piece);
            done += piece.samples;
            job.advance(static_cast<double>(done) / static_cast<double>(stretch.samples()));
        }
    }

    const ExportJob& job;
    std::unique_ptr<Source> source;
    Stretch stretch;
    std::vector<MaskedRegion> mask;
};

/// The files of one DM.
class SeriesFile {
public:
    SeriesFile(const WholeData& data, const Band& band, double dm, bool presto)
        : maker_(band, data.header().dm_left(dm), data.header().tsamp, data.job.options.whole.averaging.samples) {
        const ExportJob& job = data.job;
        const std::int64_t first = data.stretch.first + maker_.lost_at_start();
        Header header = averaged_header(data.header(), {first, first + data.stretch.samples() - maker_.lost()},
                                        job.options.whole.averaging);
        header.summed_mhz = band.rows() * data.header().value_mhz();
        left_ = presto ? header.samples / 2 * 2 : header.samples;  // PRESTO's FFT takes only even lengths
        if (left_ < 1) {
            input::refuse(header.file, "at DM {} a sweep takes {:.4g} s, which leaves nothing of {:.4g} s. Lower --dm.",
                          dm, static_cast<double>(maker_.lost()) * data.header().tsamp,
                          static_cast<double>(data.stretch.samples()) * data.header().tsamp);
        }
        const ExportFolder::Place place =
            job.add(fmt::format("{}_DM{}.{}", job.observation.stem, presto_dm(dm), presto ? "dat" : "tim"));
        file_.emplace(place.draft);
        if (presto) {
            const std::string stem = place.target.stem().string();
            write_file(job.add(stem + ".inf").draft, presto_info(header, stem, dm, left_, "Dedispersed by hodr."));
            return;
        }
        header.freq_mhz.resize(1);
        header.removed_dm = dm;
        // riptide needs a position, and two zeros stand for none.
        header.ra_deg = header.ra_deg.value_or(0);
        header.dec_deg = header.dec_deg.value_or(0);
        file_->write(input::format_sigproc(header, {.bits = 32, .kind = SampleKind::floating}));
    }

    void add(const CleanedData::Piece& piece) {
        const std::vector<float> series = maker_.add(piece);
        const std::int64_t count = std::min(std::ssize(series), left_);
        file_->write(bytes_in(std::span(series).first(count)));
        left_ -= count;
    }
    void close() { file_->close(); }

private:
    SeriesMaker maker_;
    std::int64_t left_ = 0;  ///< samples
    std::optional<TextFile> file_;
};

void write_series(const ExportJob& job, bool presto) {
    const WholeData data(job);
    CleanedData cleaned(data.stretch, data.mask, data.settings());
    std::vector<SeriesFile> files;
    files.reserve(job.options.whole.dms.size());
    for (const double dm : job.options.whole.dms) files.emplace_back(data, cleaned.band(), dm, presto);
    data.each_piece(cleaned, [&](const CleanedData::Piece& piece) {
        tbb::parallel_for(std::size_t{0}, files.size(), [&](std::size_t i) { files[i].add(piece); });
    });
    for (SeriesFile& file : files) file.close();
}

}  // namespace

std::string to_tim(const ExportJob& job) {
    write_series(job, false);
    return {};
}

std::string to_dat(const ExportJob& job) {
    write_series(job, true);
    return {};
}

std::string to_whole_fil(const ExportJob& job) {
    const WholeData data(job);
    const Averaging averaging = job.options.whole.averaging;
    const std::filesystem::path draft =
        job.add(job.observation.stem + (job.options.whole.raw ? "_raw" : "_clean") + ".fil").draft;
    if (job.options.whole.raw) {
        write_cut(*data.source, data.range(), draft, Flush::now, averaging, job.advance);
        return {};
    }
    CleanedData cleaned(data.stretch, data.mask, data.settings());
    std::vector<int> rows = descending_channels(data.header());
    for (int& channel : rows) channel = cleaned.band().row_of[channel];
    SpectraMaker maker(std::move(rows), averaging.channels, averaging.samples);
    TextFile file(draft);
    file.write(input::format_sigproc(averaged_header(data.header(), data.range(), averaging), {.bits = 8}));
    data.each_piece(cleaned, [&](const CleanedData::Piece& piece) { file.write(bytes_in(maker.add(piece))); });
    file.close();
    return {};
}

}  // namespace hd
