//! Makes a picture fit every provider: PNG or JPEG, upright, and small. It runs only in the child process.

use std::{io::Cursor, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{
    DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult, Rgb, RgbImage,
    codecs::jpeg::JpegEncoder, metadata::Orientation,
};
use serde::{Deserialize, Serialize};

use super::{ConvertError, document::corrupt};

/// Four of these, as base64, stay under the lowest limit on a request, which is Groq's 4 MB.
const MAX_BYTES: usize = 700_000;
/// Providers scale a larger picture down to about this.
const MAX_SIDE: u32 = 2_000;
const JPEG_QUALITY: u8 = 85;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Picture {
    pub media_type: Arc<str>,
    pub base64: Arc<str>,
}

pub(super) fn prepare(bytes: &[u8]) -> Result<Picture, ConvertError> {
    match fit(bytes) {
        Ok((format, bytes)) => {
            Ok(Picture { media_type: format.to_mime_type().into(), base64: BASE64_STANDARD.encode(bytes).into() })
        }
        Err(ImageError::Limits(_)) => Err(ConvertError::TooLarge("it has too many pixels".into())),
        Err(error) => Err(corrupt(error)),
    }
}

/// Even a picture that is sent as it came is decoded, since a provider refuses a whole request for a broken one.
fn fit(bytes: &[u8]) -> ImageResult<(ImageFormat, Vec<u8>)> {
    let format = image::guess_format(bytes)?;
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    let mut side = image.width().max(image.height());
    // A JPEG that was cut off still decodes here, so one without its end marker is encoded again.
    let is_whole_jpeg = format == ImageFormat::Jpeg && bytes.ends_with(b"\xff\xd9");
    let is_taken = (format == ImageFormat::Png || is_whole_jpeg) && orientation == Orientation::NoTransforms;
    if is_taken && bytes.len() <= MAX_BYTES && side <= MAX_SIDE {
        return Ok((format, bytes.to_vec()));
    }
    image.apply_orientation(orientation);
    side = side.min(MAX_SIDE);
    loop {
        let mut jpeg = Vec::new();
        JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY).encode_image(&on_white(image.thumbnail(side, side)))?;
        if jpeg.len() <= MAX_BYTES {
            return Ok((ImageFormat::Jpeg, jpeg));
        }
        side = side * 3 / 4;
    }
}

/// JPEG has no transparency, and dark lines would vanish on the black that is usually stored behind it.
fn on_white(image: DynamicImage) -> RgbImage {
    let image = image.into_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image.get_pixel(x, y).0.map(u32::from);
        Rgb([red, green, blue].map(|colour| (255 - (255 - colour) * alpha / 255) as u8))
    })
}
