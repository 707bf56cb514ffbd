"""Small random models, saved by transformers as the published ones are."""

import torch
import transformers


def _saved(model, folder):
    # Wider than the default start, so that a wrong layer cannot hide behind the residuals.
    for weight in model.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return model.eval()


def tiny_whisper(folder):
    torch.manual_seed(0)
    config = transformers.WhisperConfig(
        d_model=24,
        encoder_layers=3,
        encoder_attention_heads=2,
        encoder_ffn_dim=40,
        decoder_layers=1,
        decoder_attention_heads=2,
        decoder_ffn_dim=8,
        max_source_positions=100,
    )
    return _saved(transformers.WhisperForConditionalGeneration(config), folder)


def tiny_ast(folder):
    torch.manual_seed(0)
    config = transformers.ASTConfig(
        hidden_size=24,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=40,
        max_length=100,
    )
    extractor = transformers.ASTFeatureExtractor(max_length=100, mean=-4.0, std=4.2)
    extractor.save_pretrained(folder)
    return _saved(transformers.ASTForAudioClassification(config), folder), extractor
