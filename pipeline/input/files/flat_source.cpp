#include "pipeline/input/files/flat_source.hpp"

#include <algorithm>

#include "hd/input.hpp"
#include "pipeline/input/files/checks.hpp"

namespace hd::input {
namespace {

class FlatSource final : public DescribedSource {
public:
    FlatSource(Header header, Packing packing, std::vector<FilePart> parts)
        : DescribedSource(std::move(header), packing), parts_(std::move(parts)) {}

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        check_read(first, count);
        std::int64_t at = bytes(first);
        const std::int64_t end = at + bytes(count);
        for (auto part = std::ranges::upper_bound(parts_, at, {}, &FilePart::end); at < end; ++part) {
            const std::int64_t from = std::clamp(part->position, at, end);
            const std::int64_t to = std::min(part->end(), end);
            out = std::fill_n(out, from - at, std::byte{0});
            part->file.read(part->skip + from - part->position, {out, out + (to - from)});
            out += to - from;
            at = to;
        }
    }

private:
    std::vector<FilePart> parts_;
};

class MemorySource final : public DescribedSource {
public:
    MemorySource(Header header, Packing packing, std::span<const std::byte> data)
        : DescribedSource(std::move(header), packing), data_(data) {}

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        check_read(first, count);
        std::ranges::copy(data_.subspan(bytes(first), bytes(count)), out);
    }

private:
    std::span<const std::byte> data_;
};

}  // namespace

void DescribedSource::check_read(std::int64_t first, std::int64_t count) const {
    if (first >= 0 && first % 8 == 0 && count >= 0 && count <= header_.samples - first) return;
    refuse(header_.file, "cannot read {} spectra from number {}: start at a multiple of 8 and stay within {}.", count,
           first, header_.samples);
}

std::unique_ptr<Source> flat_source(Header header, Packing packing, std::vector<FilePart> parts) {
    const std::int64_t held = whole_spectra(header, packing, parts.back().end());
    if (header.samples == 0) header.samples = held;
    return std::make_unique<FlatSource>(std::move(header), packing, std::move(parts));
}

}  // namespace hd::input

namespace hd {

std::unique_ptr<Source> memory_source(Header header, Packing packing, std::span<const std::byte> data) {
    if (header.file.empty()) header.file = "array";
    if (header.format.empty()) header.format = "array";
    if (header.channel_mhz == 0) header.channel_mhz = input::typical_spacing(header.freq_mhz);
    input::check_dimensions(header.file, std::ssize(header.freq_mhz), packing.products, packing.bits);
    input::check_axes(header);
    if (packing.kind == SampleKind::floating && packing.bits != 32) {
        input::refuse(header.file, "floats of {} bits cannot be read. Use 32 bits.", packing.bits);
    }
    if (packing.summed < 1 || packing.summed > std::min(2, packing.products)) {
        input::refuse(header.file, "cannot sum {} of {} products. Sum 1 or 2.", packing.summed, packing.products);
    }
    if (packing.row_samples != 0) input::refuse(header.file, "an array has no scales. Set row_samples to 0.");
    const std::int64_t held = input::whole_spectra(header, packing, std::ssize(data));
    if (header.samples == 0) header.samples = held;
    if (header.samples < 0 || header.samples > held) {
        input::refuse(header.file, "the header says {} spectra, but the data hold {}.", header.samples, held);
    }
    return std::make_unique<input::MemorySource>(std::move(header), packing, data);
}

}  // namespace hd
