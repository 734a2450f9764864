#include "pipeline/input/files/joined.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <mutex>

#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/flat_source.hpp"

namespace hd::input {
namespace {

/// What was settled from one part's data holds for the others.
InputOptions options_like(const Packing& packing) {
    return {.signed_samples = packing.kind == SampleKind::signed_integer,
            .high_bits_first = packing.big_endian,
            .summed_products = packing.summed};
}

class ConsecutiveSource final : public DescribedSource {
public:
    struct Stretch {
        Paths files;
        std::int64_t first = 0, end = 0;
    };

    ConsecutiveSource(Header header, Packing packing, std::vector<Stretch> stretches)
        : DescribedSource(std::move(header), packing), stretches_(std::move(stretches)) {}

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        check_read(first, count);
        const std::int64_t end = first + count;
        for (auto next = std::ranges::upper_bound(stretches_, first, {}, &Stretch::end); first < end; ++next) {
            const std::int64_t from = std::clamp(next->first, first, end);
            out = std::fill_n(out, bytes(from - first), std::byte{0});
            first = std::min(next->end, end);
            if (from < first) read_from_any(*opened(*next), from - next->first, first - from, out);
            out += bytes(first - from);
        }
    }

private:
    /// As Source::read, but `first` need be no multiple of 8.
    void read_from_any(const Source& source, std::int64_t first, std::int64_t count, std::byte* out) const {
        const std::int64_t lead = first % 8;
        const std::int64_t odd = std::min((8 - lead) % 8, count);
        if (odd > 0) {
            std::vector<std::byte> octet(bytes(lead + odd));
            source.read(first - lead, lead + odd, octet.data());
            out = std::copy(octet.begin() + bytes(lead), octet.end(), out);
        }
        if (count > odd) source.read(first + odd, count - odd, out);
    }

    /// There may be more stretches than a process may have files open.
    std::shared_ptr<const Source> opened(const Stretch& stretch) const {
        const std::scoped_lock lock(mutex_);
        const auto found = std::ranges::find(open_, &stretch, &Open::first);
        if (found != open_.end()) return found->second;
        if (open_.size() == max_open_files) open_.pop_front();
        return open_.emplace_back(&stretch, open_band(stretch.files, options_like(packing()))).second;
    }

    using Open = std::pair<const Stretch*, std::shared_ptr<const Source>>;
    std::vector<Stretch> stretches_;
    mutable std::mutex mutex_;
    mutable std::deque<Open> open_;
};

class SubBandSource final : public DescribedSource {
public:
    SubBandSource(Header header, Packing packing, std::vector<std::unique_ptr<Source>> bands)
        : DescribedSource(std::move(header), packing), bands_(std::move(bands)) {}

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        check_read(first, count);
        // A band's share of a step stays in the cache between being read and being put in its place.
        constexpr std::int64_t step_bytes = 256 << 10;
        const std::int64_t step = 8 * std::max<std::int64_t>(step_bytes * std::ssize(bands_) / bytes(8), 1);
        const std::int64_t line = bytes(1) / packing().products;
        std::vector<std::byte> own;
        for (const std::int64_t end = first + count; first < end; first += step) {
            const std::int64_t wanted = std::min(step, end - first);
            std::int64_t column = 0;
            for (const auto& band : bands_) {
                const std::int64_t width = packing().bytes(1, band->header().channels()) / packing().products;
                const std::int64_t held = std::clamp<std::int64_t>(band->header().samples - first, 0, wanted);
                own.resize(wanted * packing().products * width);
                if (held > 0) band->read(first, held, own.data());
                std::fill(own.begin() + held * packing().products * width, own.end(), std::byte{0});
                for (std::int64_t i = 0; i < wanted * packing().products; ++i)
                    std::copy_n(&own[i * width], width, out + i * line + column);
                column += width;
            }
            out += bytes(wanted);
        }
    }

    void read_scales(std::int64_t row, std::span<float> scale, std::span<float> offset) const override {
        const std::size_t summed = packing().summed;
        std::size_t column = 0;
        for (const auto& band : bands_) {
            const std::size_t width = band->header().channels();
            std::vector<float> own_scale(summed * width);
            std::vector<float> own_offset(summed * width);
            if (row * packing().row_samples < band->header().samples) band->read_scales(row, own_scale, own_offset);
            for (std::size_t p = 0; p < summed; ++p) {
                std::copy_n(&own_scale[p * width], width, &scale[p * header().channels() + column]);
                std::copy_n(&own_offset[p * width], width, &offset[p * header().channels() + column]);
            }
            column += width;
        }
    }

private:
    std::vector<std::unique_ptr<Source>> bands_;
};

}  // namespace

std::unique_ptr<Source> join_in_time(std::vector<Paths> parts, const InputOptions& options) {
    // The first file may be blank.
    const Packing packing = open_band(parts[parts.size() / 2], options)->packing();
    Header header;
    std::vector<ConsecutiveSource::Stretch> stretches;
    for (Paths& files : parts) {
        const Header own = open_band(files, options_like(packing))->header();
        if (stretches.empty()) header = own;
        const double place = seconds_between(header.start, own.start) / header.tsamp;
        const std::int64_t first = std::max<std::int64_t>(std::llround(place), stretches.empty() ? 0 : header.samples);
        header.samples = first + own.samples;
        stretches.push_back({std::move(files), first, header.samples});
    }
    return std::make_unique<ConsecutiveSource>(std::move(header), packing, std::move(stretches));
}

std::unique_ptr<Source> join_in_frequency(const std::vector<Paths>& parts, const InputOptions& options) {
    // The band's edges may be blank.
    std::vector<std::unique_ptr<Source>> bands(parts.size());
    const Source& model = *(bands[parts.size() / 2] = open_band(parts[parts.size() / 2], options));
    // PSRFITS may be delivered in another packing than it is stored in.
    const InputOptions alike = model.header().format == "psrfits" ? options : options_like(model.packing());
    for (std::size_t i = 0; i < parts.size(); ++i) {
        if (!bands[i]) bands[i] = open_band(parts[i], alike);
    }
    Header header = bands.front()->header();
    header.freq_mhz.clear();
    for (const auto& band : bands) {
        if (band->packing() != model.packing()) {
            refuse(band->header().file,
                   "its samples are packed otherwise than those of {}. Search them with --no-join.",
                   model.header().file);
        }
        std::ranges::copy(band->header().freq_mhz, std::back_inserter(header.freq_mhz));
        check_dimensions(header.file, std::ssize(header.freq_mhz), model.packing().products, model.packing().bits);
        header.samples = std::max(header.samples, band->header().samples);
    }
    return std::make_unique<SubBandSource>(std::move(header), model.packing(), std::move(bands));
}

}  // namespace hd::input
