//! Decodes a model through a small window on its file, which skips the weights and bounds what the rest may take.

use std::ops::Range;

use prost::Message;
use prost::bytes::Buf;

use super::storage::Contents;
use super::{MAX_DEPTH, proto};
use crate::memory::{self, Charge};
use crate::{Error, Result};

const WINDOW_BYTES: usize = 8 << 10;
/// About what the decoder allocates for each key, length and number that it reads.
const TOKEN_BYTES: usize = 64;
/// The most memory for a model's description, which is all but its tensors' elements.
const MAX_DESCRIPTION_BYTES: usize = 1 << 30;
/// No key or number is made of these.
const INVALID: [u8; 64] = [0xFF; 64];

/// The model, and the charges for the memory that it takes.
pub fn decode(contents: &Contents<'_>) -> Result<(proto::Model, Vec<Charge>)> {
    let mut stream = Stream {
        contents,
        position: 0,
        window: vec![0; WINDOW_BYTES],
        unread: 0..0,
        spent: 0,
        charges: Vec::new(),
        charged: 0,
        failure: None,
    };
    stream.advance(0);
    let decoded = proto::Model::decode(&mut stream);
    stream.failure.map_or(Ok(()), Err)?;
    let model = decoded.map_err(|error| {
        // The cause comes last, after the path of fields that leads to it.
        let text = error.to_string();
        let cause = text.rsplit(": ").next().unwrap_or_default();
        if cause.contains("recursion") {
            return failure!("subgraphs are nested more than {MAX_DEPTH} deep");
        }
        failure!("not an ONNX model, or a truncated or corrupt one: {cause} at byte {}", stream.position)
    })?;
    Ok((model, stream.charges))
}

struct Stream<'a> {
    contents: &'a Contents<'a>,
    position: usize,
    window: Vec<u8>,
    unread: Range<usize>,
    spent: usize,
    charges: Vec<Charge>,
    charged: usize,
    /// A `Buf` cannot fail. So after a failure it gives invalid bytes, at which the decoder stops.
    failure: Option<Error>,
}

impl Stream<'_> {
    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.spent += bytes;
        ensure!(
            self.spent <= MAX_DESCRIPTION_BYTES,
            "the graph, without its weights, takes more than the limit of {MAX_DESCRIPTION_BYTES} bytes"
        );
        if self.spent - self.charged >= 64 << 10 {
            self.charges.push(Charge::new(self.spent - self.charged));
            self.charged = self.spent;
            memory::check_cap()?;
        }
        Ok(())
    }

    fn pass(&mut self, count: usize) -> Result<()> {
        self.spend(TOKEN_BYTES + count.min(self.unread.len()))?;
        if count < self.unread.len() {
            self.unread.start += count;
            return Ok(());
        }
        self.unread = 0..self.remaining().min(WINDOW_BYTES);
        self.contents.read_at(self.position, &mut self.window[self.unread.clone()])
    }
}

impl Buf for Stream<'_> {
    fn remaining(&self) -> usize {
        self.contents.len() - self.position
    }

    fn chunk(&self) -> &[u8] {
        match self.failure {
            Some(_) => &INVALID[..self.remaining().min(INVALID.len())],
            None => &self.window[self.unread.clone()],
        }
    }

    fn advance(&mut self, count: usize) {
        self.position += count;
        if self.failure.is_none() {
            self.failure = self.pass(count).err();
        }
    }
}
