#include "pipeline/results/export/hdf5.hpp"

#include <spdlog/fmt/fmt.h>

#include "hd/error.hpp"
#include "pipeline/base/time/utc.hpp"

#ifdef HODR_WITH_HDF5
#include <hdf5.h>
#include <spdlog/fmt/chrono.h>

#include <algorithm>
#include <highfive/H5File.hpp>

#include "kernels/images.hpp"
#include "pipeline/base/io/text_file.hpp"
#include "pipeline/input/files/hdf5_filterbank.hpp"
#include "pipeline/results/astrometry/galaxy.hpp"
#endif

namespace hd {

std::string fetch_name(const HeimdallRow& row, const Header& header) {
    return fmt::format("cand_tstart_{:.12f}_tcand_{:.7f}_dm_{:.5f}_snr_{:.5f}", mjd_of(header.start), row.time_s,
                       row.dm, row.snr);
}

#ifdef HODR_WITH_HDF5

namespace {

/// HDF5 cannot recover from a failed write, so a file is made in memory.
struct InMemory {
    static void apply(hid_t list) { H5Pset_fapl_core(list, 1 << 20, false); }
};

/// Without the time of writing, the same images make the same file.
struct Undated {
    static void apply(hid_t list) { H5Pset_obj_track_times(list, false); }
};

void add_image(HighFive::File& file, const std::string& name, const std::vector<float>& image,
               const std::vector<std::string>& axes) {
    HighFive::DataSetCreateProps creation;
    creation.add(Undated{});
    auto set = file.createDataSet<float>(name, HighFive::DataSpace(kernels::image_size, kernels::image_size), creation);
    set.write_raw(image.data());
    set.createAttribute("DIMENSION_LABELS", axes);
}

void add_attributes(HighFive::File& file, const Candidate& candidate, const Source& source,
                    const std::vector<bool>& blank) {
    const Header& header = source.header();
    const HeimdallRow row = heimdall_row(candidate, header);
    const auto real = [&](const std::string& name, double value) { file.createAttribute(name, value); };
    const auto whole = [&](const std::string& name, std::int64_t value) { file.createAttribute(name, value); };
    file.createAttribute("cand_id", fetch_name(row, header));
    whole("id", candidate.id);
    real("tcand", row.time_s);
    real("dm", row.dm);
    real("snr", row.snr);
    whole("width", std::int64_t{1} << row.filter);
    whole("label", 0);
    whole("dm_opt", -1);
    whole("snr_opt", -1);

    const auto [low, high] = std::ranges::minmax(header.freq_mhz);
    file.createAttribute("filename", header.file);
    file.createAttribute("filelist", std::vector{header.file});
    file.createAttribute("basename", std::filesystem::path(header.file).stem().string());
    file.createAttribute("source_name", header.source_name);
    real("tstart", mjd_of(header.start));
    file.createAttribute(
        "tstart_utc", fmt::format("{:%FT%T}", std::chrono::round<std::chrono::milliseconds>(instant_of(header.start))));
    const std::string& format = header.format;
    file.createAttribute("format", format == "sigproc" ? "fil" : (format == "psrfits" ? "fits" : format));
    for (const std::string native : {"", "native_"}) {
        real(native + "tsamp", header.tsamp);
        real(native + "foff", -header.channel_mhz);
        whole(native + "nchans", header.channels());
        whole(native + "nspectra", header.samples);
    }
    whole("time_decimation_factor", 1);
    whole("frequency_decimation_factor", 1);
    real("fch1", high);
    real("bw", -header.channel_mhz * header.channels());
    real("center_freq", (low + high) / 2);

    const Packing& packing = source.packing();
    const int bits = std::max(packing.bits, 8);
    whole("nbits", bits);
    whole("native_nbits", packing.bits);
    const char* const integer = packing.kind == SampleKind::signed_integer ? "int" : "uint";
    file.createAttribute("dtype", fmt::format("{}{}", packing.kind == SampleKind::floating ? "float" : integer, bits));
    whole("npol", packing.products);
    const char* const powers = packing.products > 2 ? "AABBCRCI" : "AABB";
    file.createAttribute("poln_order",
                         std::string(packing.summed == 2 ? powers : (packing.products > 2 ? "IQUV" : "I")));

    const Galactic place =
        header.ra_deg && header.dec_deg ? galactic_of(*header.ra_deg, *header.dec_deg) : Galactic{NAN, NAN, NAN};
    real("ra_deg", header.ra_deg.value_or(NAN));
    real("dec_deg", header.dec_deg.value_or(NAN));
    real("gl", place.longitude_deg);
    real("gb", place.latitude_deg);

    std::vector<HighFive::details::Boolean> mask;
    for (const int channel : descending_channels(header)) {
        mask.push_back(static_cast<HighFive::details::Boolean>(blank[channel]));
    }
    file.createAttribute("kill_mask", mask);
    file.createAttribute("rfi_mask", std::vector<HighFive::details::Boolean>(1));
}

}  // namespace

void require_hdf5() {}

void write_fetch_file(const std::filesystem::path& path, const FetchImages& images, const Candidate& candidate,
                      const Source& source, const std::vector<bool>& blank) {
    std::string bytes;
    try {
        const std::scoped_lock lock(input::hdf5_mutex());
        HighFive::FileAccessProps access;
        access.add(InMemory{});
        // The format of HDF5 1.8 is the oldest that holds attributes above 64 kB.
        access.add(HighFive::FileVersionBounds(H5F_LIBVER_V18, H5F_LIBVER_V18));
        HighFive::FileCreateProps creation;
        creation.add(Undated{});
        HighFive::File file(path.string(), HighFive::File::Truncate, creation, access);
        add_attributes(file, candidate, source, blank);
        add_image(file, "data_freq_time", images.freq_time, {"time", "frequency"});
        add_image(file, "data_dm_time", images.dm_time, {"dm", "time"});
        file.flush();
        bytes.resize(std::max<ssize_t>(H5Fget_file_image(file.getId(), nullptr, 0), 0));
        if (H5Fget_file_image(file.getId(), bytes.data(), bytes.size()) <= 0) {
            throw HighFive::FileException("HDF5 gave no image of it");
        }
    } catch (const HighFive::Exception& error) {
        throw OutputError(fmt::format("Cannot make {}: {}.", path.filename().string(), error.what()));
    }
    write_file(path, bytes);
}

#else

void require_hdf5() {
    throw ConfigError(
        "This hodr was built without HDF5, in which FETCH's files are written. Use --to your, or build "
        "it again with HighFive installed.");
}

void write_fetch_file(const std::filesystem::path& /*path*/, const FetchImages& /*images*/,
                      const Candidate& /*candidate*/, const Source& /*source*/, const std::vector<bool>& /*blank*/) {
    require_hdf5();
}

#endif

}  // namespace hd
