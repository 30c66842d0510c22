"""Readers for users' files: channel gains, radio maps, measurement reports and site lists."""

from popa_tf.readers.channels.channel_file import ChannelFile
from popa_tf.readers.dispatch import open_channel_file
from popa_tf.readers.measurements.dataset import MeasurementDataset
from popa_tf.readers.request import ReadRequest
from popa_tf.readers.sites.site_list import SiteList, read_site_list
from popa_tf.readers.summary import ReadSummary

__all__ = [
    "ChannelFile",
    "MeasurementDataset",
    "ReadRequest",
    "ReadSummary",
    "SiteList",
    "open_channel_file",
    "read_site_list",
]
