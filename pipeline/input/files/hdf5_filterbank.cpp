// HDF5 serves one thread at a time, so it only fetches chunks that are packed with bitshuffle and LZ4. Each reader
// then unpacks the part that it wants. Data that are stored in any other way are left to the library.

#include "pipeline/input/files/hdf5_filterbank.hpp"

#include "pipeline/input/files/checks.hpp"

#ifdef HODR_READS_HDF5
#include <hdf5.h>

#include <algorithm>
#include <array>
#include <deque>

#include "pipeline/input/files/bitshuffle.hpp"
#include "pipeline/input/files/flat_source.hpp"
#include "pipeline/input/files/sigproc.hpp"
#endif

namespace hd::input {

std::recursive_mutex& hdf5_mutex() {
    static std::recursive_mutex mutex;
    return mutex;
}

#ifdef HODR_READS_HDF5

namespace {

constexpr H5Z_filter_t bitshuffle_filter = 32008;
constexpr unsigned bitshuffle_lz4 = 2;
constexpr std::int64_t max_chunk_bytes = 1 << 30;

/// Along time, products and channels.
using Triple = std::array<hsize_t, 3>;

/// Holds the library, and keeps it from printing its errors.
class Hdf5Lock {
public:
    Hdf5Lock() {
        H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
        H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    }
    Hdf5Lock(const Hdf5Lock&) = delete;
    Hdf5Lock& operator=(const Hdf5Lock&) = delete;
    ~Hdf5Lock() { H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_); }

private:
    std::scoped_lock<std::recursive_mutex> lock_{hdf5_mutex()};
    H5E_auto2_t printer_ = nullptr;
    void* printer_data_ = nullptr;
};

/// Owns an object of the library. One that could not be had is negative, and calls with it fail in turn.
class Hdf5Object {
public:
    explicit Hdf5Object(hid_t id) : id_(id) {}
    Hdf5Object(Hdf5Object&& other) noexcept : id_(std::exchange(other.id_, -1)) {}
    Hdf5Object& operator=(Hdf5Object&&) = delete;
    ~Hdf5Object() {
        const Hdf5Lock lock;
        if (id_ >= 0) H5Idec_ref(id_);
    }
    hid_t operator*() const { return id_; }

private:
    hid_t id_;
};

/// Refuses with the library's innermost reason for its last failure.
[[noreturn]] void refuse_hdf5(std::string_view name) {
    std::string why;
    const auto note = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
        if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
        return 0;
    };
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, note, &why);
    refuse(name, "this HDF5 file is damaged or cut short ({}). Copy it again.", printable(why));
}

Hdf5Object open_hdf5_file(const std::filesystem::path& path) {
    constexpr std::size_t cache_slots = 10007, cache_bytes = 128 << 20;
    const Hdf5Object access(H5Pcreate(H5P_FILE_ACCESS));
    H5Pset_file_locking(*access, false, true);  // some clusters' file systems have none
    H5Pset_cache(*access, 0, cache_slots, cache_bytes, 1);
    return Hdf5Object(H5Fopen(path.c_str(), H5F_ACC_RDONLY, *access));
}

bool holds_one_value(const Hdf5Object& attribute) {
    return H5Sget_simple_extent_npoints(*Hdf5Object(H5Aget_space(*attribute))) == 1;
}

std::optional<double> number_attribute(const Hdf5Object& data, const char* key) {
    const Hdf5Object attribute(H5Aopen(*data, key, H5P_DEFAULT));
    double value = 0;
    const bool read = holds_one_value(attribute) && H5Aread(*attribute, H5T_NATIVE_DOUBLE, &value) >= 0;
    return read ? std::optional(value) : std::nullopt;
}

std::string text_attribute(const Hdf5Object& data, const char* key) {
    const Hdf5Object attribute(H5Aopen(*data, key, H5P_DEFAULT));
    const Hdf5Object type(H5Aget_type(*attribute));
    if (H5Tget_class(*type) != H5T_STRING || !holds_one_value(attribute)) return {};
    if (H5Tis_variable_str(*type) > 0) {
        char* letters = nullptr;
        if (H5Aread(*attribute, *type, static_cast<void*>(&letters)) < 0 || letters == nullptr) return {};
        const std::unique_ptr<char, herr_t (*)(void*)> owned(letters, H5free_memory);
        return letters;
    }
    std::string text(std::min<std::size_t>(H5Tget_size(*type), 1 << 16), '\0');
    return text.size() == H5Tget_size(*type) && H5Aread(*attribute, *type, text.data()) >= 0 ? text : "";
}

struct Hdf5Filterbank {
    Hdf5Object data;
    SigprocHeader described{};
    Triple chunk{};  ///< zeros unless the chunks are packed with bitshuffle and LZ4
};

void read_hdf5_header(const std::string& name, Hdf5Filterbank& out) {
    const Hdf5Object& data = out.data;
    const Hdf5Object space(H5Dget_space(*data));
    const Hdf5Object type(H5Dget_type(*data));
    Triple shape{};
    if (H5Sget_simple_extent_ndims(*space) != 3 || H5Sget_simple_extent_dims(*space, shape.data(), nullptr) < 0)
        refuse(name, "its dataset 'data' does not have the three axes of time, product and channel. Give it those.");
    const H5T_class_t kind = H5Tget_class(*type);
    const auto bits = static_cast<std::int64_t>(8 * H5Tget_size(*type));
    if (kind == H5T_FLOAT ? bits != 32 : (kind != H5T_INTEGER && kind != H5T_BITFIELD) || bits > 32)
        refuse(name, "its values of {} bits are not float32, or integers of up to 32 bits. Convert them.", bits);
    check_dimensions(name, static_cast<std::int64_t>(shape[2]), static_cast<std::int64_t>(shape[1]), bits);
    if (shape[0] < 1 || shape[0] > max_bytes / (shape[1] * shape[2] * bits / 8))
        refuse(name, "it holds {} spectra, which is none or over the limit of {} bytes.", shape[0], max_bytes);

    SigprocFields fields{.source_name = text_attribute(data, "source_name")};
    for (const char* key : {"telescope_id", "ibeam", "barycentric", "tstart", "tsamp", "fch1", "foff", "refdm"}) {
        if (const auto value = number_attribute(data, key)) fields.numbers[key] = *value;
    }
    fields.numbers.insert({{"nifs", shape[1]}, {"nchans", shape[2]}, {"nbits", bits}});
    out.described = interpret_sigproc(name, fields);
    Header& header = out.described.header;
    header.format = "hdf5";
    header.samples = static_cast<std::int64_t>(shape[0]);
    // Unlike SIGPROC's, these are plain hours and degrees.
    if (const auto hours = number_attribute(data, "src_raj"); hours >= 0 && hours <= 24) header.ra_deg = 15 * *hours;
    if (const auto degrees = number_attribute(data, "src_dej"); degrees >= -90 && degrees <= 90)
        header.dec_deg = degrees;
    Packing& packing = out.described.packing;
    packing.big_endian = bits > 8 && H5Tget_order(*type) == H5T_ORDER_BE;
    if (kind != H5T_FLOAT) {
        const bool is_signed = kind == H5T_INTEGER && H5Tget_sign(*type) == H5T_SGN_2;
        packing.kind = is_signed ? SampleKind::signed_integer : SampleKind::unsigned_integer;
    }
}

void read_hdf5_storage(const std::string& name, Hdf5Filterbank& out) {
    const Hdf5Object creation(H5Dget_create_plist(*out.data));
    const int filters = H5Pget_nfilters(*creation);
    for (int i = 0; i < filters; ++i) {
        std::array<unsigned, 8> values{};
        std::size_t count = values.size();
        const H5Z_filter_t filter = H5Pget_filter2(*creation, i, nullptr, &count, values.data(), 0, nullptr, nullptr);
        if (filters == 1 && filter == bitshuffle_filter && values[4] == bitshuffle_lz4) {
            if (H5Pget_chunk(*creation, 3, out.chunk.data()) != 3) refuse_hdf5(name);
            double bytes = out.described.packing.bits / 8.0;
            for (const hsize_t length : out.chunk) bytes *= static_cast<double>(length);
            if (bytes < 1 || bytes > max_chunk_bytes)
                refuse(name, "its chunks of {} bytes are over the limit of {}. Repack it.", bytes, max_chunk_bytes);
        } else if (H5Zfilter_avail(filter) <= 0) {
            refuse(name,
                   "its data are compressed with HDF5's filter {}, in a way that needs a plugin. Name that plugin's "
                   "folder in HDF5_PLUGIN_PATH, or write the file with gzip, or bitshuffle and LZ4.",
                   filter);
        }
    }
}

Hdf5Filterbank describe_hdf5(const std::string& name) {
    const Hdf5Lock lock;
    const Hdf5Object file = open_hdf5_file(name);
    if (*file < 0) refuse_hdf5(name);
    if (H5Lexists(*file, "data", H5P_DEFAULT) == 0)
        refuse(name,
               "this HDF5 file has no dataset 'data', as Breakthrough Listen's have. Convert it to a filterbank.");
    Hdf5Filterbank out{.data = Hdf5Object(H5Dopen2(*file, "data", H5P_DEFAULT))};
    if (*out.data < 0) refuse_hdf5(name);
    read_hdf5_header(name, out);
    read_hdf5_storage(name, out);
    return out;
}

class Hdf5Source final : public DescribedSource {
public:
    Hdf5Source(std::shared_ptr<const Hdf5Filterbank> file, const Packing& packing)
        : DescribedSource(file->described.header, packing),
          file_(std::move(file)),
          shape_{static_cast<hsize_t>(header().samples), static_cast<hsize_t>(packing.products),
                 static_cast<hsize_t>(header().channels())} {}

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        check_read(first, count);
        if (count == 0) return;
        const Triple& chunk = file_->chunk;
        if (chunk[0] == 0) return read_by_library(first, count, out);
        const hsize_t end = first + count;
        for (Triple at{first - first % chunk[0]}; at[0] < end; at[0] += chunk[0]) {
            for (at[1] = 0; at[1] < shape_[1]; at[1] += chunk[1]) {
                for (at[2] = 0; at[2] < shape_[2]; at[2] += chunk[2]) read_chunk(at, first, end, out);
            }
        }
    }

private:
    struct StoredChunk {
        Triple corner;
        std::vector<std::byte> bytes{};  ///< none if it was never written
        bool is_packed = true;
    };

    void read_by_library(hsize_t first, hsize_t count, std::byte* out) const {
        const Hdf5Lock lock;
        const Triple start{first};
        const Triple size{count, shape_[1], shape_[2]};
        const Hdf5Object stored(H5Dget_space(*file_->data));
        const Hdf5Object wanted(H5Screate_simple(3, size.data(), nullptr));
        const Hdf5Object type(H5Dget_type(*file_->data));
        if (H5Sselect_hyperslab(*stored, H5S_SELECT_SET, start.data(), nullptr, size.data(), nullptr) < 0 ||
            H5Dread(*file_->data, *type, *wanted, *stored, H5P_DEFAULT, out) < 0) {
            refuse_hdf5(header().file);
        }
    }

    /// With `keep`, for a chunk that other reads will want too, the last two spans of time of all channels are kept.
    std::shared_ptr<const StoredChunk> fetch(const Triple& corner, bool keep) const {
        const Hdf5Lock lock;
        const auto kept = std::ranges::find(kept_, corner, &StoredChunk::corner);
        if (kept != kept_.end()) return *kept;
        const auto stored = std::make_shared<StoredChunk>(corner);
        hsize_t size = 0;
        if (H5Dget_chunk_storage_size(*file_->data, corner.data(), &size) < 0) {
            // That fails alike for a damaged index and for a chunk that was never written. This, which is slow, does
            // not.
            haddr_t address = 0;
            unsigned skipped = 0;
            if (H5Dget_chunk_info_by_coord(*file_->data, corner.data(), &skipped, &address, &size) < 0 || size != 0)
                refuse_hdf5(header().file);
        }
        if (size == 0) return stored;
        if (static_cast<std::int64_t>(size / 2) > chunk_bytes() + 4096) refuse_chunk(corner);
        stored->bytes.resize(size);
        std::uint32_t skipped_filters = 0;
#if H5_VERS_MAJOR >= 2
        std::size_t room = size;
        const herr_t status =
            H5Dread_chunk2(*file_->data, H5P_DEFAULT, corner.data(), &skipped_filters, stored->bytes.data(), &room);
#else
        const herr_t status =
            H5Dread_chunk(*file_->data, H5P_DEFAULT, corner.data(), &skipped_filters, stored->bytes.data());
#endif
        if (status < 0) refuse_hdf5(header().file);
        stored->is_packed = skipped_filters == 0;
        if (keep) kept_.push_back(stored);
        const std::int64_t most = std::min(2 * bytes(static_cast<std::int64_t>(file_->chunk[0])), max_chunk_bytes);
        if (std::ssize(kept_) > most / chunk_bytes() + 2) kept_.pop_front();
        return stored;
    }

    /// Copies what a chunk holds of spectra [first, end) to its place in `out`, which begins with `first`.
    void read_chunk(const Triple& corner, hsize_t first, hsize_t end, std::byte* out) const {
        const Triple& chunk = file_->chunk;
        const int value_bytes = packing().bits / 8;
        const hsize_t line = chunk[2] * value_bytes;  // one product of one spectrum, within the chunk
        const hsize_t used = std::min(chunk[2], shape_[2] - corner[2]) * value_bytes;
        const hsize_t from = (std::max(first, corner[0]) - corner[0]) * chunk[1] * line;
        const hsize_t to = std::min(end - corner[0], chunk[0]) * chunk[1] * line;
        const auto place = [&](hsize_t offset, std::span<const std::byte> bytes) {
            const hsize_t stop = std::min<hsize_t>(offset + bytes.size(), to);
            for (hsize_t at = std::max(offset, from); at < stop; at += line - at % line) {
                const hsize_t spectrum = corner[0] + at / line / chunk[1] - first;
                const hsize_t product = corner[1] + at / line % chunk[1];
                if (product >= shape_[1] || at % line >= used) continue;
                std::copy_n(&bytes[at - offset], std::min(used - at % line, stop - at),
                            out + ((spectrum * shape_[1] + product) * shape_[2] + corner[2]) * value_bytes + at % line);
            }
        };
        const auto stored = fetch(corner, std::cmp_less(to - from, chunk_bytes()));
        if (stored->bytes.empty()) return place(from, std::vector<std::byte>(to - from));
        if (!stored->is_packed && std::ssize(stored->bytes) == chunk_bytes()) return place(0, stored->bytes);
        if (!unpack_bitshuffle(stored->bytes, value_bytes, chunk_bytes(), static_cast<std::int64_t>(from),
                               static_cast<std::int64_t>(to), place)) {
            refuse_chunk(corner);
        }
    }

    [[nodiscard]] std::int64_t chunk_bytes() const {
        return static_cast<std::int64_t>(file_->chunk[0] * file_->chunk[1] * file_->chunk[2]) * packing().bits / 8;
    }

    [[noreturn]] void refuse_chunk(const Triple& corner) const {
        refuse(header().file, "the compressed data from spectrum {}, channel {} are damaged. Copy the file again.",
               corner[0], corner[2]);
    }

    std::shared_ptr<const Hdf5Filterbank> file_;
    Triple shape_;
    mutable std::deque<std::shared_ptr<const StoredChunk>> kept_;  ///< guarded by the library's mutex
};

}  // namespace

bool is_other_hdf5(const std::filesystem::path& path) {
    const Hdf5Lock lock;
    return H5Lexists(*open_hdf5_file(path), "data", H5P_DEFAULT) == 0;
}

Piece hdf5_piece(const File& file) {
    const SigprocHeader described = describe_hdf5(file.name()).described;
    return {described.header, described.packing};
}

std::unique_ptr<Source> open_hdf5(const File& file, const InputOptions& options) {
    const auto opened = std::make_shared<const Hdf5Filterbank>(describe_hdf5(file.name()));
    const SigprocHeader& described = opened->described;
    const Header& header = described.header;
    if (header.barycentric) warn_of_barycentring(header.file);
    constexpr std::int64_t sample_bytes = 128 << 10;
    const std::int64_t middle = header.samples / 16 * 8;
    const std::int64_t count =
        std::min(sample_bytes / described.packing.bytes(1, header.channels()) + 8, header.samples - middle);
    std::vector<std::byte> spectra(described.packing.bytes(count, header.channels()));
    Hdf5Source(opened, described.packing).read(middle, count, spectra.data());
    return std::make_unique<Hdf5Source>(
        opened, settle_packing(header, described.packing, {.products = true}, spectra, options));
}

#else

bool is_other_hdf5(const std::filesystem::path& /*path*/) { return false; }

Piece hdf5_piece(const File& file) {
    refuse(file.name(), "this hodr cannot read HDF5. Build it again with HDF5, LZ4 and Blosc2 installed.");
}

std::unique_ptr<Source> open_hdf5(const File& file, const InputOptions& /*options*/) {
    hdf5_piece(file);
    return nullptr;
}

#endif

}  // namespace hd::input
